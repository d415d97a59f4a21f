//go:build linux

package lab

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Command is a program to run on a host.
type Command struct {
	// Args starts with the program: a path, or a name such as "purelb", "kubectl" or "ip".
	Args []string
	// Env holds NAME=value pairs. Besides these, a program gets only PATH, HOME and TMPDIR.
	Env   []string
	Stdin string
	// Dir is the working directory; that of the test if empty.
	Dir string
}

// Result is what a command that has ended printed and returned.
type Result struct {
	Stdout, Stderr string
	// Code is the exit status, or -1 after a fatal signal.
	Code int

	args []string
}

// OK fails the test unless the command succeeded, and returns its standard output.
func (r Result) OK(t T) string {
	t.Helper()
	if r.Code != 0 {
		t.Fatalf("%v", r)
	}
	return r.Stdout
}

func (r Result) String() string {
	return fmt.Sprintf("%s: exit status %d\n%s%s", strings.Join(r.args, " "), r.Code, r.Stdout, r.Stderr)
}

// IP runs ip(8) commands that must succeed, in one process, and returns a line for each thing that they show.
func (h *Host) IP(t T, commands ...string) string {
	t.Helper()
	return h.Exec(t, Command{Args: []string{"ip", "-oneline", "-batch", "-"}, Stdin: strings.Join(commands, "\n") + "\n"}).OK(t)
}

// Run runs a command that must succeed, and returns its standard output.
func (h *Host) Run(t T, args ...string) string {
	t.Helper()
	return h.Exec(t, Command{Args: args}).OK(t)
}

// Exec runs a command to its end, whether or not it succeeds.
func (h *Host) Exec(t T, c Command) Result {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd := h.command(t, c)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	code := h.start(t, cmd, "").Wait(t)
	if strings.Contains(filepath.Base(c.Args[0]), "purelb") {
		checkOutput(t, strings.Join(c.Args, " "), stderr.String())
	}
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), Code: code, args: c.Args}
}

// Start starts a program that runs until it is stopped, its host is powered off, or the lab ends.
// It should stay in the foreground.
func (h *Host) Start(t T, args ...string) *Process {
	t.Helper()
	return h.Spawn(t, Command{Args: args})
}

// Spawn is Start for a whole Command.
func (h *Host) Spawn(t T, c Command) *Process {
	t.Helper()
	l := h.lab
	l.mu.Lock()
	path := filepath.Join(l.dir, fmt.Sprintf("%02d-%s-%s.log", len(l.logs), h.Name, filepath.Base(c.Args[0])))
	l.logs = append(l.logs, path)
	l.mu.Unlock()
	log, err := os.Create(path)
	Must(t, err)
	defer log.Close()
	cmd := h.command(t, c)
	cmd.Stdout, cmd.Stderr = log, log
	return h.start(t, cmd, path)
}

func (h *Host) command(t T, c Command) *exec.Cmd {
	t.Helper()
	workdir, err := os.Getwd()
	Must(t, err)
	cmd := exec.Command(c.Args[0], c.Args[1:]...)
	cmd.Dir = cmp.Or(c.Dir, workdir)
	cmd.Env = append([]string{
		"PATH=" + os.Getenv("PATH"), "TMPDIR=" + os.TempDir(), "HOME=" + filepath.Dir(h.RunDir),
		"GORACE=atexit_sleep_ms=0",
	}, c.Env...)
	if c.Stdin != "" {
		cmd.Stdin = strings.NewReader(c.Stdin)
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.WaitDelay = time.Second
	return cmd
}

func (h *Host) start(t T, cmd *exec.Cmd, log string) *Process {
	t.Helper()
	Must(t, onSpareThread(func() error {
		// A thread can change its mount namespace only once it has a root directory of its own.
		if err := errors.Join(unix.Unshare(unix.CLONE_FS), h.enter(namespaceKinds...)); err != nil {
			return err
		}
		return cmd.Start()
	}))
	p := &Process{cmd: cmd, log: log, done: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // The outcome is in cmd.ProcessState.
		close(p.done)
	}()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.processes = append(slices.DeleteFunc(h.processes, func(p *Process) bool { return !p.Running() }), p)
	return p
}

// Process is one run of a program.
type Process struct {
	cmd  *exec.Cmd
	log  string
	done chan struct{}
}

// PID returns the process's ID, which is valid in the test's /proc.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Running reports whether the process has not ended yet.
func (p *Process) Running() bool {
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// Log returns the standard output and error so far.
func (p *Process) Log() string { return readLog(p.log) }

// WaitLog waits until the log contains text.
func (p *Process) WaitLog(t T, text string) {
	t.Helper()
	Eventually(t, fmt.Sprintf("%s to log %q", p.cmd.Args[0], text), func() error {
		if log := p.Log(); !strings.Contains(log, text) {
			return fmt.Errorf("the log ends with:\n%s", tail(log, 5))
		}
		return nil
	})
}

// Wait waits for the process to end, and returns its exit status, or -1 after a fatal signal.
func (p *Process) Wait(t T) int {
	t.Helper()
	select {
	case <-p.done:
	case <-time.After(2 * Patience):
		t.Fatalf("%s did not end within %v", p.cmd, 2*Patience)
	}
	return p.cmd.ProcessState.ExitCode()
}

// Signal sends a signal to a process that must still be running.
func (p *Process) Signal(t T, signal syscall.Signal) {
	t.Helper()
	if err := p.cmd.Process.Signal(signal); err != nil {
		t.Fatalf("signalling %s: %v; its log ends with:\n%s", p.cmd, err, tail(p.Log(), 10))
	}
}

// Stop sends SIGTERM and returns the exit status.
func (p *Process) Stop(t T) int {
	t.Helper()
	p.Signal(t, unix.SIGTERM)
	return p.Wait(t)
}

// Kill sends SIGKILL to the process and its children, unless it has ended, and waits.
func (p *Process) Kill(t T) {
	t.Helper()
	p.signalGroup(unix.SIGKILL)
	p.Wait(t)
}

// Pause freezes the process. Its host's kernel goes on answering.
func (p *Process) Pause(t T) {
	t.Helper()
	p.Signal(t, unix.SIGSTOP)
	Eventually(t, p.cmd.Args[0]+" to stand still", func() error {
		threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", p.PID()))
		for _, status := range threads {
			if !strings.Contains(readLog(status), "State:\tT") {
				return fmt.Errorf("%s does not say so", status)
			}
		}
		return err
	})
}

// Resume undoes Pause.
func (p *Process) Resume(t T) {
	t.Helper()
	p.Signal(t, unix.SIGCONT)
}

func (p *Process) signalGroup(signal syscall.Signal) {
	if p.Running() {
		_ = unix.Kill(-p.PID(), signal) // It may have ended since.
	}
}

// Usage is what a process takes from the machine.
type Usage struct {
	// Resident and Peak are its memory in bytes, now and at the most.
	Resident, Peak int
	CPU            time.Duration
	Files          int
}

// Usage measures a running process.
func (p *Process) Usage(t T) Usage {
	t.Helper()
	dir := "/proc/" + strconv.Itoa(p.PID())
	status := readLog(dir + "/status")
	memory := func(field string) (kib int) {
		_, value, _ := strings.Cut(status, field)
		_, err := fmt.Sscan(value, &kib)
		Must(t, err)
		return kib << 10
	}
	files, err := os.ReadDir(dir + "/fd")
	Must(t, err)
	var cpu unix.Timespec
	Must(t, unix.ClockGettime(int32(^p.PID()<<3|2), &cpu)) // The clock that clock_getcpuclockid(3) gives.
	return Usage{Resident: memory("VmRSS:"), Peak: memory("VmHWM:"), CPU: time.Duration(cpu.Nano()), Files: len(files)}
}

// waitServing is Eventually for a condition that can only come true while the process runs.
// A nil process is one that something else, such as systemd, runs.
func (p *Process) waitServing(t T, what string, check func() error) {
	t.Helper()
	Eventually(t, what, func() error {
		if p != nil && !p.Running() {
			t.Fatalf("waiting for %s, but it ended with %v:\n%s", what, p.cmd.ProcessState, tail(p.Log(), 20))
		}
		return check()
	})
}
