//go:build linux && system

// Package system tests what `make image` and `make dist` produce, under real kubelets and a real systemd.
// It needs root; run it with `make test-system`.
package system

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"purelb/test/lab"
)

func TestMain(m *testing.M) {
	if os.Geteuid() != 0 || os.Getenv("LAB_PURELB") == "" {
		fmt.Fprintln(os.Stderr, "These tests need root and the release files: run `make test-system`.")
		os.Exit(1)
	}
	lab.Main(m, "kube-controller-manager", "kube-scheduler", "kubelet", "helm", "crane",
		"containerd", "containerd-shim-runc-v2", "ctr", "runc", "ptp", "host-local", "loopback")
}

// release is what the Makefile has just built.
type release struct {
	version, arch, dir string
}

func built(t *testing.T, l *lab.Lab) release {
	return release{
		version: strings.Fields(l.CLI(t, "version").OK(t))[1],
		arch:    strings.TrimPrefix(filepath.Base(filepath.Dir(os.Getenv("LAB_PURELB"))), "linux-"),
		dir:     filepath.Join(lab.Root(t), "dist"),
	}
}

func (r release) image() string    { return "localhost/purelb:" + r.version }
func (r release) imageTar() string { return filepath.Join(r.dir, "purelb_"+r.version+"_image.tar") }

// file returns the path of the archive or package with that extension.
func (r release) file(extension string) string {
	return filepath.Join(r.dir, fmt.Sprintf("purelb_%s_linux_%s%s", r.version, r.arch, extension))
}

// undisturbed checks that change neither moves addr, nor breaks a connection through it.
func undisturbed(t *testing.T, l *lab.Lab, addr netip.Addr, change func()) {
	t.Helper()
	holder, connection := l.WaitHolder(t, addr), l.Client.Connect(t, addr)
	capture := l.Client.Capture(t)
	change()
	lab.Consistently(t, time.Second, "the connection", connection.Check)
	if now := l.WaitHolder(t, addr); now != holder {
		t.Errorf("%s moved from %s to %s", addr, holder.Name, now.Name)
	}
	for _, frame := range capture.Announcements(addr) {
		if frame.From != holder.Name {
			t.Errorf("%s held %s, yet: %v", holder.Name, addr, frame)
		}
	}
}
