package lab

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// An image is the plan of a one-layer container image. Its methods collect errors in err, so that plans read as lists.
type image struct {
	name    string
	command []string
	// entrypoint comes before a container's arguments, which replace only the command.
	entrypoint []string
	user       string
	env        []string
	files      map[string]imageFile
	linked     []string // host files whose shared libraries the image needs
	err        error
}

type imageFile struct {
	kind    byte // a tar type flag
	mode    int64
	source  string // the host file to copy, or the target of a link
	text    string // stands in for a source
	without string // lines that hold this text are left out
}

func newImage(name string, command ...string) *image {
	img := &image{name: name, command: command, env: []string{"PATH=/usr/bin:/opt/cni/bin"}, files: map[string]imageFile{}}
	img.dirs("/etc", "/run", "/usr/bin")
	img.files["/tmp"] = imageFile{kind: tar.TypeDir, mode: 0o1777}
	img.symlink("usr/bin", "/bin", "/sbin")
	img.symlink("bin", "/usr/sbin")
	img.symlink("../run", "/var/run")
	return img
}

func (img *image) add(name string, file imageFile) {
	img.files[name] = file
	if parent := path.Dir(name); parent != "/" && img.files[parent].kind == 0 {
		img.dirs(parent)
	}
}

func (img *image) dirs(names ...string) {
	for _, name := range names {
		img.add(name, imageFile{kind: tar.TypeDir, mode: 0o755})
	}
}

func (img *image) symlink(target string, names ...string) {
	for _, name := range names {
		img.add(name, imageFile{kind: tar.TypeSymlink, mode: 0o777, source: target})
	}
}

// copy makes every file executable, because a Go module does not keep the modes of its scripts.
func (img *image) copy(source, name string) {
	img.add(name, imageFile{kind: tar.TypeReg, mode: 0o755, source: source})
}

func (img *image) copyTree(source, name string) {
	img.err = errors.Join(img.err, filepath.WalkDir(source, func(file string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			img.copy(file, name+strings.TrimPrefix(file, source))
		}
		return err
	}))
}

func (img *image) copyLinked(source, name string) {
	img.copy(source, name)
	img.linked = append(img.linked, source)
}

// built adds programs from e2e/programs, which are static.
func (img *image) built(programs Binaries, dir string, names ...string) {
	for _, name := range names {
		img.copy(programs[name], path.Join(dir, name))
	}
}

// system adds the distribution's programs.
func (img *image) system(names ...string) {
	for _, name := range names {
		source := findProgram(name)
		if source == "" {
			img.err = errors.Join(img.err, fmt.Errorf("this machine has no %s", name))
			continue
		}
		img.copyLinked(source, "/usr/bin/"+name)
	}
}

// recipe describes the image for the cache. The paths of built programs hold their own keys.
func (img *image) recipe() string {
	return fmt.Sprintln(img.name, img.command, img.entrypoint, img.user, img.env, img.files)
}

func (img *image) addLibraries(ctx context.Context) error {
	// ldd fails on a static program, but still lists the libraries of the others.
	out, err := output(command(ctx, append([]string{"ldd"}, img.linked...)...))
	if err != nil && !strings.Contains(err.Error(), "not a dynamic executable") && len(img.linked) > 0 {
		return fmt.Errorf("ldd: %w", err)
	}
	for line := range strings.Lines(out) {
		switch words := strings.Fields(line); {
		case len(words) == 4 && words[1] == "=>" && path.IsAbs(words[2]):
			img.copy(words[2], path.Join("/usr/lib", words[0])) // the loader looks here even with no ld.so.cache
		case len(words) == 2 && path.IsAbs(words[0]):
			img.copy(words[0], words[0]) // the loader itself
		}
	}
	return nil
}

// save writes the image in the format of "docker save".
func (img *image) save(ctx context.Context, file string) error {
	if err := errors.Join(img.err, img.addLibraries(ctx)); err != nil {
		return err
	}
	var layer bytes.Buffer
	if err := img.writeLayer(&layer); err != nil {
		return err
	}
	config, configErr := json.Marshal(map[string]any{
		"os": "linux", "architecture": runtime.GOARCH,
		"config": map[string]any{"Cmd": img.command, "Entrypoint": img.entrypoint, "User": img.user, "Env": img.env},
		"rootfs": map[string]any{"type": "layers", "diff_ids": []string{fmt.Sprintf("sha256:%x", sha256.Sum256(layer.Bytes()))}},
	})
	manifest, manifestErr := json.Marshal([]map[string]any{
		{"Config": "config.json", "RepoTags": []string{img.name}, "Layers": []string{"layer.tar"}},
	})
	out, err := os.Create(file)
	if err != nil {
		return err
	}
	archive := tar.NewWriter(out)
	return errors.Join(configErr, manifestErr,
		writeFile(archive, "config.json", 0o644, config),
		writeFile(archive, "manifest.json", 0o644, manifest),
		writeFile(archive, "layer.tar", 0o644, layer.Bytes()),
		archive.Close(), out.Close())
}

func (img *image) writeLayer(out io.Writer) error {
	layer := tar.NewWriter(out)
	for _, name := range slices.Sorted(maps.Keys(img.files)) {
		if err := img.files[name].write(layer, name[1:]); err != nil {
			return fmt.Errorf("add %s: %w", name, err)
		}
	}
	return layer.Close()
}

func (f imageFile) write(layer *tar.Writer, name string) error {
	if f.kind != tar.TypeReg {
		return layer.WriteHeader(&tar.Header{Typeflag: f.kind, Name: name, Mode: f.mode, Linkname: f.source})
	}
	if f.text != "" {
		return writeFile(layer, name, f.mode, []byte(f.text))
	}
	content, err := os.ReadFile(f.source)
	if err != nil {
		return err
	}
	if f.without != "" {
		unwanted := func(line []byte) bool { return bytes.Contains(line, []byte(f.without)) }
		content = bytes.Join(slices.DeleteFunc(slices.Collect(bytes.Lines(content)), unwanted), nil)
	}
	return writeFile(layer, name, f.mode, content)
}

func writeFile(archive *tar.Writer, name string, mode int64, content []byte) error {
	if err := archive.WriteHeader(&tar.Header{Name: name, Mode: mode, Size: int64(len(content))}); err != nil {
		return err
	}
	_, err := archive.Write(content)
	return err
}
