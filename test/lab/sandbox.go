//go:build linux

package lab

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"purelb/test/lab/tools"
)

const (
	// sandboxVariable marks the process inside the sandbox, and tells it where the programs are.
	sandboxVariable = "LAB_SANDBOX"
	// scratch is in memory, and is the same directory on every host.
	scratch = "/run/lab"
)

// programs maps the names of programs to their paths. It is nil outside the sandbox.
var programs map[string]string

// /proc/self shows the main thread, so that thread must never be the one to enter a host.
func init() { runtime.LockOSThread() }

// Main runs a package's tests in the sandbox; call it from TestMain. The sandbox has no network, so name here
// any program that the tests run beyond purelb, kubectl, ip and nft: "bird", "birdc", "bgpd", "zebra", "vtysh",
// "keepalived", or another that package tools knows.
func Main(m *testing.M, needs ...string) {
	Enter(needs...)
	os.Exit(m.Run())
}

// KernelMain is Main for tests that need a kernel to change, but no lab. It fetches only the programs named.
func KernelMain(m *testing.M, needs ...string) {
	enterSandbox(func() (map[string]string, error) { return findPrograms(needs) })
	os.Exit(m.Run())
}

// Enter fetches the programs that labs need, and starts this program afresh in namespaces of its own. It
// returns only in that copy.
func Enter(needs ...string) {
	enterSandbox(func() (map[string]string, error) {
		found, err := findPrograms(slices.Concat([]string{"ip", "nft", "etcd", "kube-apiserver", "kube-proxy", "kubectl"}, needs))
		if err == nil {
			found["purelb"], err = buildPurelb()
		}
		return found, err
	})
}

func enterSandbox(fetch func() (map[string]string, error)) {
	var err error
	if found := os.Getenv(sandboxVariable); found != "" {
		err = errors.Join(json.Unmarshal([]byte(found), &programs), furnish())
	} else {
		var code int
		code, err = reexec(fetch)
		if err == nil {
			os.Exit(code)
		}
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
		os.Exit(1)
	}
}

// reexec runs this program as the first process of a PID namespace. When that process ends, the kernel kills
// all the others, and with them go their mounts and network namespaces.
func reexec(fetch func() (map[string]string, error)) (int, error) {
	found, err := fetch()
	if err != nil {
		return 0, err
	}
	encoded, err := json.Marshal(found)
	if err != nil {
		return 0, err
	}
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Args[0] = os.Args[0]
	cmd.Env = append(os.Environ(), sandboxVariable+"="+string(encoded))
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWUTS,
		Pdeathsig:  unix.SIGKILL,
	}
	if os.Geteuid() != 0 {
		cmd.SysProcAttr.Cloneflags |= unix.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGQUIT)
	if err := cmd.Start(); err != nil {
		return 0, fmt.Errorf("creating namespaces: %w; %s", err, privilegeAdvice)
	}
	go func() { _ = cmd.Process.Signal(<-signals) }() // It may have ended already.
	if err := cmd.Wait(); cmd.ProcessState == nil {
		return 0, err
	}
	return cmd.ProcessState.ExitCode(), nil
}

const privilegeAdvice = "run as root, or allow user namespaces " +
	"(on Ubuntu: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0)"

func findPrograms(needs []string) (map[string]string, error) {
	found := map[string]string{}
	var err error
	for _, name := range needs {
		found[name], err = tools.Path(name)
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}

// raceFlags returns the flags that give another program the race detector as this one has it, or nil.
// The packages that it leaves out are named in -gcflags, of which Go records only the last.
func raceFlags(settings []debug.BuildSetting) (flags []string) {
	if !slices.Contains(settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return nil
	}
	for _, s := range settings {
		if s.Key == "-race" || s.Key == "-gcflags" {
			flags = append(flags, s.Key+"="+s.Value)
		}
	}
	return flags
}

// buildPurelb builds the checkout's binary, with the race detector if this program has it.
func buildPurelb() (string, error) {
	if path := os.Getenv("LAB_PURELB"); path != "" {
		return filepath.Abs(path)
	}
	root, err := tools.Root()
	if err != nil {
		return "", err
	}
	dir, args := "plain", []string{"build"}
	if info, ok := debug.ReadBuildInfo(); ok {
		if flags := raceFlags(info.Settings); flags != nil {
			dir, args = "race", append(args, flags...)
		}
	}
	path := filepath.Join(root, "bin", "lab", dir, "purelb")
	return path, tools.Locked(path+".lock", func() error {
		if !testing.Testing() {
			fmt.Fprintln(os.Stderr, "==> Building purelb")
		}
		cmd := exec.Command("go", append(args, "-o", path, ".")...)
		cmd.Dir, cmd.Stderr = root, os.Stderr
		if err := cmd.Run(); err != nil {
			return fmt.Errorf("building purelb: %w", err)
		}
		return nil
	})
}

// furnish prepares the inside of the sandbox.
func furnish() error {
	if os.Getpid() != 1 {
		return fmt.Errorf("%s is for the lab's own use: unset it", sandboxVariable)
	}
	err := mount(
		mountSpec{"", "/", "", unix.MS_REC | unix.MS_PRIVATE},
		mountSpec{"proc", "/proc", "proc", unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC},
		mountSpec{"lab", "/run", "tmpfs", 0},
	)
	if err != nil {
		return fmt.Errorf("%w; %s", err, privilegeAdvice)
	}
	// FRR leaves files in /var/tmp, so cover it, unless something that we need lives there.
	if workdir, _ := os.Getwd(); !strings.Contains(workdir+os.Getenv(sandboxVariable), "/var/tmp/") {
		_ = mount(mountSpec{"lab", "/var/tmp", "tmpfs", 0}) // The machine may have none.
	}
	bin, tmp := filepath.Join(scratch, "bin"), filepath.Join(scratch, "tmp")
	err = errors.Join(os.MkdirAll(bin, 0o755), os.MkdirAll(tmp, 0o755), linkUp("lo"),
		os.Setenv("TMPDIR", tmp), os.Setenv("PATH", bin+":"+os.Getenv("PATH")+":/usr/sbin:/sbin"))
	for name, path := range programs {
		err = errors.Join(err, os.Symlink(path, filepath.Join(bin, name)))
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, unix.SIGINT, unix.SIGTERM, unix.SIGHUP)
	go func() {
		<-signals
		os.Exit(130)
	}()
	return err
}

type mountSpec struct {
	source, target, kind string
	flags                uintptr
}

func mount(specs ...mountSpec) error {
	for _, m := range specs {
		if err := unix.Mount(m.source, m.target, m.kind, m.flags, ""); err != nil {
			return fmt.Errorf("mounting %s: %w", m.target, err)
		}
	}
	return nil
}

// Root returns the top directory of the checkout.
func Root(t T) string {
	t.Helper()
	root, err := tools.Root()
	Must(t, err)
	return root
}

// watchSources reads the checkout's directories. `go test` does not know that the purelb binary is an input of
// the test, but it repeats a test when a directory that it read has changed.
func watchSources(t T) {
	root := Root(t)
	Must(t, filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() && path != root && (d.Name() == "bin" || d.Name() == "dist" || strings.HasPrefix(d.Name(), ".")) {
			return filepath.SkipDir
		}
		return err
	}))
}
