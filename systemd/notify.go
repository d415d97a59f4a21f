// Package systemd holds the unit and its environment file, and reports to the systemd that runs it.
package systemd

import (
	"context"
	"errors"
	"os"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
)

const (
	// startPatience is how long systemd waits for readiness. An API server that is down must hold up neither
	// the boot nor a restart, and the watchdog only runs once the unit has started.
	startPatience = 10 * time.Second
	startPoll     = 50 * time.Millisecond
	// statusPoll is how often the status line is refreshed, if no watchdog asks for more.
	statusPoll = 5 * time.Second
)

// Notify reports start-up, status and stopping until ctx ends. It feeds the watchdog only while live returns
// nil, so that a stuck loop gets the process restarted. Outside systemd it returns at once.
func Notify(ctx context.Context, live, ready func() error) error {
	if os.Getenv("NOTIFY_SOCKET") == "" {
		return nil
	}
	watchdog, err := daemon.SdWatchdogEnabled(false)
	if err != nil {
		return err
	}
	period := statusPoll
	if watchdog > 0 {
		period = min(period, watchdog/4)
	}
	begin, started := time.Now(), false
	var firstErr error
	for {
		wait := period
		if !started {
			wait = startPoll
		}
		select {
		case <-ctx.Done():
			_, err := daemon.SdNotify(false, daemon.SdNotifyStopping)
			return errors.Join(firstErr, err)
		case <-time.After(wait):
		}
		notReady := ready()
		lines := []string{"STATUS=Running"}
		if notReady != nil {
			lines[0] = "STATUS=Not ready: " + strings.ReplaceAll(notReady.Error(), "\n", "; ")
		}
		started = started || notReady == nil || time.Since(begin) > startPatience
		if started {
			lines = append(lines, daemon.SdNotifyReady)
		}
		if live() == nil {
			lines = append(lines, daemon.SdNotifyWatchdog)
		}
		// One lost message must not end the feeding.
		if _, err := daemon.SdNotify(false, strings.Join(lines, "\n")); firstErr == nil {
			firstErr = err
		}
	}
}
