// Package tools finds, or fetches, the programs that the lab and the Makefile run.
//
// Nothing is installed on the machine and nothing needs root. Whatever is fetched or built goes into a
// per-user cache ($LAB_CACHE, else ~/.cache/purelb) that every checkout shares.
package tools

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
)

// Path returns where the named program is. If it has to be fetched first, progress goes to standard error.
func Path(name string) (string, error) {
	path, err := find(name)
	if err != nil {
		return "", fmt.Errorf("getting %s: %w", name, err)
	}
	return path, nil
}

func find(name string) (string, error) {
	if tool, ok := goTools[name]; ok {
		return tool.build(name)
	}
	if program, ok := debianPrograms[name]; ok {
		return program.unpack(name)
	}
	if slices.Contains(kubernetesPrograms, name) {
		return kubernetes(name)
	}
	if name == "helm" {
		return helm()
	}
	if name == Released {
		return released()
	}
	return exec.LookPath(name)
}

// Root returns the top directory of the checkout that holds the working directory.
func Root() (string, error) {
	start, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for dir := start; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if exists(filepath.Join(dir, "tools", "go.mod")) {
			return dir, nil
		}
	}
	return "", fmt.Errorf("%s is not inside a checkout of purelb", start)
}

// cached returns the cache directory for key, and calls fill on it unless an earlier call succeeded.
// Processes that want the same key wait for each other.
func cached(key string, fill func(dir string) error) (string, error) {
	base := os.Getenv("LAB_CACHE")
	if base == "" {
		user, err := os.UserCacheDir()
		if err != nil {
			return "", fmt.Errorf("%w: set LAB_CACHE to a directory for downloads", err)
		}
		base = filepath.Join(user, "purelb")
	}
	dir := filepath.Join(base, key)
	done := filepath.Join(dir, ".complete")
	if exists(done) {
		return dir, nil
	}
	return dir, Locked(dir+".lock", func() error {
		if exists(done) {
			return nil
		}
		if err := os.RemoveAll(dir); err != nil { // What an interrupted run left.
			return err
		}
		if err := fill(dir); err != nil {
			return err
		}
		return os.WriteFile(done, nil, 0o644)
	})
}

// Locked runs fn while it holds an exclusive lock on the file at path, which it creates if need be.
func Locked(path string, fn func() error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o644)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX); err != nil {
		return fmt.Errorf("locking %s: %w", path, err)
	}
	return fn()
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func progress(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "==> "+format+"\n", args...)
}

// run runs a command in dir, with its output on standard error.
func run(dir, name string, args ...string) error {
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, os.Stderr, os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", cmd, err)
	}
	return nil
}
