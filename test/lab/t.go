//go:build linux

package lab

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"
)

// T is the part of *testing.T that the lab uses. Run supplies one outside tests.
type T interface {
	Helper()
	Name() string
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	Failed() bool
	Cleanup(func())
}

// Patience is how long the lab waits for anything. It is generous, because test machines are often loaded.
const Patience = 60 * time.Second

// Eventually calls check until it returns nil, and fails with its last error after Patience.
func Eventually(t T, what string, check func() error) {
	t.Helper()
	Within(t, Patience, what, check)
}

// Within is Eventually with a limit of the caller's choice.
func Within(t T, limit time.Duration, what string, check func() error) {
	t.Helper()
	for start := time.Now(); ; {
		err := check()
		if err == nil {
			return
		}
		waited := time.Since(start)
		if waited > limit {
			t.Fatalf("waited %v for %s: %v", limit, what, err)
		}
		time.Sleep(min(10*time.Millisecond+waited/10, 250*time.Millisecond))
	}
}

// Consistently calls check for the whole period, and fails at its first error.
func Consistently(t T, period time.Duration, what string, check func() error) {
	t.Helper()
	for start := time.Now(); ; time.Sleep(100 * time.Millisecond) {
		last := time.Since(start) >= period
		if err := check(); err != nil {
			t.Fatalf("%s held for only %v: %v", what, time.Since(start).Round(time.Millisecond), err)
		}
		if last {
			return
		}
	}
}

// Run runs fn the way a test is run, for programs that are not tests, and reports whether it passed.
func Run(name string, fn func(T)) bool {
	r := &runner{name: name}
	finish := func(step func()) { // In a goroutine, since Fatalf ends one.
		var wg sync.WaitGroup
		wg.Go(step)
		wg.Wait()
	}
	finish(func() { fn(r) })
	for _, cleanup := range slices.Backward(r.cleanups) {
		finish(cleanup)
	}
	return !r.Failed()
}

type runner struct {
	name string

	mu       sync.Mutex
	failed   bool
	cleanups []func()
}

func (r *runner) Helper()      {}
func (r *runner) Name() string { return r.name }

func (r *runner) Logf(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "%s: %s\n", r.name, fmt.Sprintf(format, args...))
}

func (r *runner) Errorf(format string, args ...any) {
	r.Logf(format, args...)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failed = true
}

func (r *runner) Fatalf(format string, args ...any) {
	r.Errorf(format, args...)
	runtime.Goexit()
}

func (r *runner) Failed() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.failed
}

func (r *runner) Cleanup(fn func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cleanups = append(r.cleanups, fn)
}
