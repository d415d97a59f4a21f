//go:build linux

package lab

import (
	"os"
	"strings"
	"testing"
)

// Must ends the test if there is an error.
func Must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// WantText fails the test for each part that text lacks.
func WantText(t T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%.20000s", part, text)
		}
	}
}

// ReadFile returns a file that must exist.
func ReadFile(t T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	Must(t, err)
	return string(data)
}

// Step runs a subtest that later ones build on. If a fatal error cuts it short, the test ends there.
// After any other error it has still done its work, so the test goes on.
func Step(t *testing.T, name string, run func(*testing.T)) {
	t.Helper()
	finished := false
	passed := t.Run(name, func(t *testing.T) {
		run(t)
		finished = true
	})
	if !passed && !finished {
		t.FailNow()
	}
}

// RunOrMend runs a subtest that causes faults and ends them. If it fails, Mend ends them, so that the next one can run.
func (l *Lab) RunOrMend(t *testing.T, name string, run func(*testing.T)) {
	t.Helper()
	if !t.Run(name, run) {
		l.Mend(t)
	}
}
