package lab

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// unusedFor is how long an outdated entry is kept, since another clone may still want it.
const unusedFor = 7 * 24 * time.Hour

func cacheDir() (string, error) {
	dir := os.Getenv("LAB_CACHE")
	if dir == "" {
		base, err := os.UserCacheDir()
		if err != nil {
			return "", fmt.Errorf("find the lab's cache (set LAB_CACHE to choose one): %w", err)
		}
		dir = filepath.Join(base, "cni-migrate")
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	return dir, os.MkdirAll(dir, 0o755)
}

// fingerprint names a cache entry by its recipe and by the content, not the place, of its input files.
func fingerprint(recipe string, files ...string) (string, error) {
	content := []byte(recipe)
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			return "", err
		}
		content = append(append(content, 0), data...)
	}
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:8]), nil
}

// cached returns the directory of an entry, and has fill make it first if need be.
// The entry appears by rename, so an interrupted build is never taken for a finished one.
func cached(ctx context.Context, progress io.Writer, name, key string, fill func(dir string) error) (string, error) {
	root, err := cacheDir()
	if err != nil {
		return "", err
	}
	parent := filepath.Join(root, name)
	if err := os.MkdirAll(parent, 0o755); err != nil {
		return "", err
	}
	dir := filepath.Join(parent, key)
	used := func() bool { return os.Chtimes(dir, time.Now(), time.Now()) == nil }
	if used() {
		return dir, nil
	}
	held, err := lock(ctx, parent+".lock", time.Hour)
	if err != nil {
		return "", err
	}
	defer release(held)
	if used() {
		return dir, nil
	}
	draft := filepath.Join(parent, "draft")
	if err := errors.Join(prune(parent), os.RemoveAll(draft), os.Mkdir(draft, 0o755)); err != nil {
		return "", err
	}
	if err := announce(progress, "building "+name, func() error { return fill(draft) }); err != nil {
		return "", errors.Join(err, os.RemoveAll(draft))
	}
	return dir, os.Rename(draft, dir)
}

func prune(parent string) error {
	entries, err := os.ReadDir(parent)
	for _, entry := range entries {
		if info, statErr := entry.Info(); statErr == nil && time.Since(info.ModTime()) > unusedFor {
			err = errors.Join(err, os.RemoveAll(filepath.Join(parent, entry.Name())))
		}
	}
	return err
}

// lock takes an exclusive lock that lasts until every copy of the returned file is closed.
func lock(ctx context.Context, path string, patience time.Duration) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDONLY, 0o644)
	if err != nil {
		return nil, err
	}
	err = Await(ctx, "the lock "+path, patience, func(context.Context) error {
		return syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	})
	if err != nil {
		release(file)
		return nil, err
	}
	return file, nil
}

// release closes something that nothing was written to, where a failure loses nothing.
func release(c io.Closer) { _ = c.Close() }
