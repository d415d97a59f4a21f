package systemd

import (
	"context"
	"errors"
	"net"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"
)

func TestNotifyFollowsHealth(t *testing.T) {
	path := filepath.Join(t.TempDir(), "n")
	socket, err := net.ListenPacket("unixgram", path)
	if err != nil {
		t.Fatal(err)
	}
	defer socket.Close()
	t.Setenv("NOTIFY_SOCKET", path)
	t.Setenv("WATCHDOG_USEC", "40000")
	t.Setenv("WATCHDOG_PID", "")
	await := func(want string) {
		t.Helper()
		if err := socket.SetReadDeadline(time.Now().Add(30 * time.Second)); err != nil {
			t.Fatal(err)
		}
		for buf, last := make([]byte, 1024), ""; last != want; {
			n, _, err := socket.ReadFrom(buf)
			if err != nil {
				t.Fatalf("got %q, want %q: %v", last, want, err)
			}
			last = string(buf[:n])
		}
	}
	var started, stuck atomic.Bool
	live := func() error {
		if stuck.Load() {
			return errors.Join(errors.New("a is stuck"), errors.New("b is stuck"))
		}
		return nil
	}
	ready := func() error {
		if !started.Load() {
			return errors.New("starting")
		}
		return live()
	}
	ctx, stop := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() { done <- Notify(ctx, live, ready) }()

	await("STATUS=Not ready: starting\nWATCHDOG=1")
	started.Store(true)
	await("STATUS=Running\nREADY=1\nWATCHDOG=1")
	stuck.Store(true)
	await("STATUS=Not ready: a is stuck; b is stuck\nREADY=1")
	stop()
	await("STOPPING=1")
	if err := <-done; err != nil {
		t.Error(err)
	}
}
