package tools

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

// debianProgram is a program that the machine has, or that Debian packages.
type debianProgram struct {
	pkg string
	// alone is set if the program needs none of the package's dependencies.
	alone bool
	// splitOff is the package that has the program in newer releases.
	splitOff string
	// file is the program's name in the package, if installing the package would link the usual name to it.
	file string
}

var debianPrograms = map[string]debianProgram{
	"ip":                      {pkg: "iproute2"},
	"nft":                     {pkg: "nftables"},
	"bird":                    {pkg: "bird2"},
	"birdc":                   {pkg: "bird2"},
	"bgpd":                    {pkg: "frr"},
	"bfdd":                    {pkg: "frr"},
	"zebra":                   {pkg: "frr"},
	"vtysh":                   {pkg: "frr"},
	"dnsmasq":                 {pkg: "dnsmasq-base"},
	"dhcpd":                   {pkg: "isc-dhcp-server", alone: true},
	"keepalived":              {pkg: "keepalived"},
	"containerd":              {pkg: "containerd"},
	"containerd-shim-runc-v2": {pkg: "containerd"},
	"ctr":                     {pkg: "containerd"},
	"runc":                    {pkg: "runc"},
	"ptp":                     {pkg: "containernetworking-plugins", alone: true},
	"host-local":              {pkg: "containernetworking-plugins", alone: true},
	"loopback":                {pkg: "containernetworking-plugins", alone: true},
	"portmap":                 {pkg: "containernetworking-plugins", alone: true},
	"iptables":                {pkg: "iptables", file: "iptables-nft"},
	"iptables-save":           {pkg: "iptables", file: "iptables-nft-save"},
	"iptables-restore":        {pkg: "iptables", file: "iptables-nft-restore"},
	"ip6tables":               {pkg: "iptables", file: "ip6tables-nft"},
	"ip6tables-save":          {pkg: "iptables", file: "ip6tables-nft-save"},
	"ip6tables-restore":       {pkg: "iptables", file: "ip6tables-nft-restore"},
	"iptables-legacy":         {pkg: "iptables"},
	"qemu-aarch64":            {pkg: "qemu-user"},
	"qemu-arm":                {pkg: "qemu-user"},
	"promtool":                {pkg: "prometheus", alone: true, splitOff: "promtool"},
}

// programDirs are where those packages put programs.
var programDirs = []string{"/usr/sbin", "/usr/bin", "/sbin", "/bin", "/usr/lib/frr", "/usr/lib/cni"}

// unpack returns the machine's own copy of the program, or else one unpacked into the cache. Installing the
// package instead would need root, and would start a routing daemon on the developer's machine.
func (d debianProgram) unpack(name string) (string, error) {
	if path, err := exec.LookPath(name); err == nil {
		return path, nil
	}
	if path, ok := programUnder("/", name); ok {
		return path, nil
	}
	if !onPath("apt-get") {
		return "", fmt.Errorf("it is not on PATH: install your distribution's %s package", d.pkg)
	}
	dir, err := cached("debian-"+d.pkg, d.fetch)
	path := filepath.Join(dir, "bin", name)
	if err == nil && !exists(path) { // The package was unpacked before the tests needed this program.
		err = d.wrap(filepath.Join(dir, "root"), filepath.Dir(path))
	}
	return path, err
}

func programUnder(root, name string) (string, bool) {
	for _, dir := range programDirs {
		if path := filepath.Join(root, dir, name); exists(path) {
			return path, true
		}
	}
	return "", false
}

// fetch unpacks the package, and the dependencies that the machine lacks, under dir/root.
func (d debianProgram) fetch(dir string) error {
	progress("Unpacking the %s package (once; it is not installed)", d.pkg)
	work, root := filepath.Join(dir, "apt"), filepath.Join(dir, "root")
	if err := os.MkdirAll(filepath.Join(work, "lists", "partial"), 0o755); err != nil {
		return err
	}
	defer os.RemoveAll(work)
	// Package lists of our own: the machine's may be stale, and only root can refresh them.
	apt := func(args ...string) []string {
		return append([]string{"-q", "-o", "Dir::State::Lists=" + work + "/lists", "-o", "Dir::Cache=" + work,
			"-o", "APT::Sandbox::User=root", "-o", "Debug::NoLocking=true"}, args...)
	}
	if err := run(work, "apt-get", apt("update")...); err != nil {
		progress("Some package lists are missing (%v); trying with the rest", err)
	}
	packages := []string{d.pkg}
	if d.splitOff != "" && exec.Command("apt-get", apt("download", "--print-uris", d.splitOff)...).Run() == nil {
		packages = []string{d.splitOff}
	}
	if !d.alone {
		plan, err := exec.Command("apt-get", apt("install", "--simulate", "--no-install-recommends", d.pkg)...).CombinedOutput()
		if err != nil {
			return fmt.Errorf("apt-get install --simulate %s: %w: %s", d.pkg, err, plan)
		}
		for _, m := range regexp.MustCompile(`(?m)^Inst (\S+)`).FindAllSubmatch(plan, -1) {
			packages = append(packages, string(m[1]))
		}
	}
	if err := run(work, "apt-get", apt(append([]string{"download"}, packages...)...)...); err != nil {
		return err
	}
	debs, err := filepath.Glob(filepath.Join(work, "*.deb"))
	for _, deb := range debs {
		err = errors.Join(err, run(work, "dpkg-deb", "--extract", deb, root))
	}
	if err != nil {
		return err
	}
	return d.wrap(root, filepath.Join(dir, "bin"))
}

// wrap writes into bin, for each of the package's programs, a script that runs it with the unpacked libraries.
func (d debianProgram) wrap(root, bin string) error {
	var libs []string
	for _, pattern := range []string{"lib/*-linux-*", "usr/lib/*-linux-*", "usr/lib/*-linux-*/frr", "usr/lib/*-linux-*/xtables"} {
		dirs, err := filepath.Glob(filepath.Join(root, pattern))
		if err != nil {
			return err
		}
		libs = append(libs, dirs...)
	}
	if err := os.MkdirAll(bin, 0o755); err != nil {
		return err
	}
	for name, program := range debianPrograms {
		if program.pkg != d.pkg {
			continue
		}
		path, ok := programUnder(root, cmp.Or(program.file, name))
		if !ok {
			return fmt.Errorf("the package %s has no program %s", d.pkg, name)
		}
		script := fmt.Sprintf("#!/bin/sh\nLD_LIBRARY_PATH=%[1]s XTABLES_LIBDIR=%[1]s exec %s \"$@\"\n", quote(strings.Join(libs, ":")), quote(path))
		if err := os.WriteFile(filepath.Join(bin, name), []byte(script), 0o755); err != nil {
			return err
		}
	}
	return nil
}

func quote(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }
