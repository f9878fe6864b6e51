package lab

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

const flannelImage = "ghcr.io/flannel-io/flannel:" + FlannelVersion

// flannelTag matches the image of Flannel in Canal's manifest, which names an older release than the lab builds.
var flannelTag = regexp.MustCompile(`docker\.io/flannel/flannel:\S+`)

// buildFlannel returns the archives of its two images. They are not in the image store, so that only a lab with Flannel waits for them.
func buildFlannel(ctx context.Context, progress io.Writer) ([]string, error) {
	programs, err := Programs(ctx, progress, "flannel")
	if err != nil {
		return nil, err
	}
	agent := newImage(flannelImage, "/opt/bin/flanneld")
	agent.userland()
	agent.system("nft")
	delete(agent.files, "/usr/bin/bash") // the published image has only a POSIX shell
	agent.copyLinked(programs["flanneld"], "/opt/bin/flanneld")
	plugin := newImage("ghcr.io/flannel-io/flannel-cni-plugin:v1.8.0-flannel1", "cp")
	plugin.system("cp")
	plugin.add("/flannel", imageFile{kind: tar.TypeReg, mode: 0o755, text: asset("scripts/flannel-cni.sh")})
	key, err := fingerprint(agent.recipe() + plugin.recipe())
	if err != nil {
		return nil, err
	}
	archives := func(dir string) []string {
		return []string{filepath.Join(dir, "agent.tar"), filepath.Join(dir, "plugin.tar")}
	}
	dir, err := cached(ctx, progress, "flannel-images", key, func(dir string) error {
		return errors.Join(agent.save(ctx, archives(dir)[0]), plugin.save(ctx, archives(dir)[1]))
	})
	return archives(dir), err
}

// flannelManifest is upstream's, whose range is the lab's.
func flannelManifest(ctx context.Context, nftables bool) (string, error) {
	source, err := ModuleDir(ctx, "flannel", "github.com/flannel-io/flannel")
	if err != nil {
		return "", err
	}
	text, err := os.ReadFile(filepath.Join(source, "Documentation", "kube-flannel.yml"))
	return strings.Replace(string(text), `"EnableNFTables": false`, fmt.Sprintf(`"EnableNFTables": %t`, nftables), 1), err
}
