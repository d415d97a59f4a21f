//go:build linux

package lab

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Daemon is the purelb daemon of one host. It needs no flags: the host name is the node's name, the state
// directory is the host's own /run/purelb, and KUBECONFIG is set.
type Daemon struct {
	// Process is the latest run, for Stop, Kill, Pause, Resume, Log and Usage.
	*Process
	// Env holds more NAME=value pairs for the next Start, which can override KUBECONFIG.
	Env []string
	// Binary is the program that the next Start runs, if not the lab's purelb.
	Binary string

	host *Host
	args []string
}

// Start starts purelb, and does not wait for it. Without arguments it repeats the last ones, or else is `purelb all`.
func (d *Daemon) Start(t T, args ...string) {
	t.Helper()
	if d.Process != nil && d.Running() {
		t.Fatalf("lab: purelb is already running on %s", d.host.Name)
	}
	if len(args) > 0 {
		d.args = args
	} else if d.args == nil {
		d.args = []string{"all"}
	}
	d.Process = d.host.Spawn(t, Command{
		Args: append([]string{cmp.Or(d.Binary, "purelb")}, d.args...),
		Env:  append(d.host.lab.daemonEnv(), d.Env...),
	})
}

// Restart stops purelb, which must exit cleanly, starts it as Start does, and waits until it is ready.
func (d *Daemon) Restart(t T, args ...string) {
	t.Helper()
	if code := d.Stop(t); code != 0 {
		t.Errorf("purelb on %s ended with status %d after SIGTERM", d.host.Name, code)
	}
	d.Start(t, args...)
	d.WaitReady(t)
}

// WaitReady waits until /readyz says so.
func (d *Daemon) WaitReady(t T) {
	t.Helper()
	d.waitServing(t, "purelb on "+d.host.Name+" to be ready", func() error {
		_, err := d.Get("/readyz")
		return err
	})
}

// Get fetches a path, such as /healthz, from the daemon's default port. Any status but 200 is an error.
func (d *Daemon) Get(path string) (string, error) {
	return d.host.Get("http://127.0.0.1:7472" + path)
}

// Metric returns the sum of a metric's series that have all the given labels, each written as `pool="default"`.
// It is 0 if there is none.
func (d *Daemon) Metric(t T, name string, labels ...string) float64 {
	t.Helper()
	var page string
	d.waitServing(t, "the metrics of "+d.host.Name, func() (err error) {
		page, err = d.Get("/metrics")
		return err
	})
	var sum float64
	for line := range strings.Lines(page) {
		if !strings.HasPrefix(line, name+" ") && !strings.HasPrefix(line, name+"{") ||
			slices.ContainsFunc(labels, func(label string) bool { return !strings.Contains(line, label) }) {
			continue
		}
		value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
		if err != nil {
			Must(t, fmt.Errorf("metric %q: %w", line, err))
		}
		sum += value
	}
	return sum
}

// WaitMetric waits until Metric has a value.
func (d *Daemon) WaitMetric(t T, name string, want int, labels ...string) {
	t.Helper()
	Eventually(t, fmt.Sprintf("%s%s to be %d on %s", name, labels, want, d.host.Name), func() error {
		if got := d.Metric(t, name, labels...); got != float64(want) {
			return fmt.Errorf("it is %v", got)
		}
		return nil
	})
}
