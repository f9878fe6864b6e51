// Command image packs a static migrate binary into a container image archive, with no Docker daemon.
package main

import (
	"flag"
	"fmt"
	"os"

	"example.com/cni-migrate/internal/image"
)

func main() {
	binary := flag.String("binary", "", "the static Linux `FILE` to pack")
	arch := flag.String("arch", "amd64", "its `GOARCH`")
	tag := flag.String("tag", "", "the image's `REF`")
	out := flag.String("o", "", "the archive `FILE` to write")
	flag.Parse()
	if err := image.Write(*out, *tag, *binary, *arch); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}
