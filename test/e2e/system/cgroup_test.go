//go:build linux && system

package system

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"purelb/test/lab"
)

// contain runs a script as the first process of new namespaces, until t ends. kubelet and systemd take over
// the cgroups that they see, so it gets new ones, as the root of a cgroup namespace.
func contain(t *testing.T, node *lab.Node, env []string, args ...string) *lab.Process {
	t.Helper()
	dirs, v1 := newCgroups(t)
	// A host has a /sys without cgroups, but the test, which is process 1, has the real one.
	const enter = `for dir in $CGROUPS; do echo $$ >"/proc/1/root$dir/cgroup.procs" || exit; done
		exec unshare --cgroup --mount --pid --ipc --fork --kill-child "$@"`
	process := node.Spawn(t, lab.Command{
		Args: append([]string{"sh", "-c", enter, "sh"}, args...),
		Env:  append(env, "CGROUPS="+strings.Join(dirs, " "), "CGROUP_V1="+strings.Join(v1, " ")),
	})
	t.Cleanup(func() { process.Kill(t) })
	return process
}

// newCgroups makes a cgroup in each hierarchy. It also returns the controllers of the version 1 hierarchies.
func newCgroups(t *testing.T) (dirs, v1 []string) {
	t.Helper()
	own, err := os.ReadFile("/proc/self/cgroup")
	lab.Must(t, err)
	name, lines := "purelb-lab-"+rand.Text()[:8], strings.Fields(string(own))
	for _, line := range lines {
		fields := strings.SplitN(line, ":", 3)
		controllers := fields[1]
		var parent string
		switch {
		case controllers != "":
			parent = filepath.Join("/sys/fs/cgroup", strings.TrimPrefix(controllers, "name="), fields[2])
			v1 = append(v1, controllers)
		case len(lines) > 1:
			parent = filepath.Join("/sys/fs/cgroup/unified", fields[2])
		default: // Our own has processes, and so cannot pass controllers on.
			parent = "/sys/fs/cgroup"
		}
		dir := filepath.Join(parent, name)
		lab.Must(t, os.Mkdir(dir, 0o755))
		t.Cleanup(func() { lab.Eventually(t, "the removal of "+dir, func() error { return removeCgroup(dir) }) })
		dirs = append(dirs, dir)
		if controllers == "cpuset" { // A new one admits no process until it has these.
			for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
				value, err := os.ReadFile(filepath.Join(parent, file))
				lab.Must(t, errors.Join(err, os.WriteFile(filepath.Join(dir, file), value, 0o644)))
			}
		}
	}
	return dirs, v1
}

func removeCgroup(top string) error {
	var dirs []string
	err := filepath.WalkDir(top, func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() {
			dirs = append(dirs, path)
		}
		return err
	})
	for _, dir := range slices.Backward(dirs) {
		err = errors.Join(err, os.Remove(dir))
	}
	return err
}
