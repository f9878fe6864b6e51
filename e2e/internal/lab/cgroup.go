package lab

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const cgroupRoot = "/sys/fs/cgroup"

// cgroupParents returns, for each hierarchy, the directory in which to make a node's cgroup.
// It stays as close to this process's own cgroup as it can, so that the limits on that apply to the lab too.
func cgroupParents() ([]string, error) {
	own, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	unified := exists(cgroupRoot + "/cgroup.controllers")
	var parents []string
	for line := range strings.Lines(string(own)) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controllers, path, _ := strings.Cut(rest, ":")
		if controllers == "" && unified {
			parent, err := delegatingAncestor(filepath.Join(cgroupRoot, path))
			return []string{parent}, err
		}
		if controllers == "" {
			controllers = "unified"
		}
		if dir := filepath.Join(cgroupRoot, strings.TrimPrefix(controllers, "name="), path); exists(dir) {
			parents = append(parents, dir)
		}
	}
	return parents, nil
}

// delegatingAncestor climbs because under cgroup v2 a group with processes cannot hand controllers to its children.
func delegatingAncestor(dir string) (string, error) {
	for ; strings.HasPrefix(dir, cgroupRoot); dir = filepath.Dir(dir) {
		enabled, err := os.ReadFile(filepath.Join(dir, "cgroup.subtree_control"))
		if err != nil {
			return "", err
		}
		has := func(controller string) bool { return slices.Contains(strings.Fields(string(enabled)), controller) }
		if has("cpu") && has("memory") && has("pids") {
			return dir, nil
		}
	}
	return "", fmt.Errorf(`no cgroup above this process delegates cpu, memory and pids; write "+cpu +memory +pids" to %s/cgroup.subtree_control`, cgroupRoot)
}

// recordCgroups chooses a node's cgroups and lists them in a file, for the scripts that make and remove them.
func recordCgroups(file, node string) error {
	parents, err := cgroupParents()
	if err != nil {
		return err
	}
	if len(parents) == 0 {
		return errors.New("no cgroup hierarchy is mounted under " + cgroupRoot)
	}
	var list string
	for _, parent := range parents {
		list += filepath.Join(parent, "cni-migrate-"+node) + "\n"
	}
	return os.WriteFile(file, []byte(list), 0o644)
}
