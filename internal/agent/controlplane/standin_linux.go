package controlplane

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/wait"

	"purelb/internal/agent/state"
	"purelb/internal/base"
)

// A node has one agent. A process without a kubeconfig, such as the static pod, is a stand-in: when an
// agent that can serve Services comes, the stand-in stops, and that agent holds the API server's address too.
// Each of the two keeps a file in the state directory locked while it runs. The stand-in's has its settings.

const (
	// agentRestart is how long the stand-in leaves a stopped agent to come back.
	agentRestart = 15 * time.Second
	// standInSettingsLast is how long an agent keeps to the settings of a stand-in that has stopped, as an address outlasts its agent.
	standInSettingsLast = 5 * time.Minute
)

// lock keeps a file locked until it is closed.
func lock(path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDONLY, 0o644)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(file.Fd()), unix.LOCK_SH); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// StopStandIn makes any stand-in on this node stop, until the returned function is called.
func StopStandIn(dir string) (done func()) {
	file, _ := lock(state.AgentMarkPath(dir)) // The state file's warning covers a directory that cannot be written.
	return func() { _ = file.Close() }
}

// StandIn calls run whenever no other agent is on this node, until ctx ends or run fails.
func StandIn(ctx context.Context, dir string, s Settings, log *zap.Logger, run func(context.Context) error) error {
	file, err := lock(state.StandInPath(dir))
	if err == nil {
		defer file.Close()
		data, _ := json.Marshal(s) // Addresses and numbers always encode.
		err = os.WriteFile(file.Name(), data, 0o644)
	}
	if err != nil {
		return fmt.Errorf("%w: point --state-dir at a writable directory that outlives the process", err)
	}
	agentRuns := func(context.Context) (bool, error) { return state.IsLocked(state.AgentMarkPath(dir)), nil }
	for ctx.Err() == nil {
		if !state.IsLocked(state.AgentMarkPath(dir)) {
			running, stop := context.WithCancel(ctx)
			go func() {
				_ = wait.PollUntilContextCancel(running, 250*time.Millisecond, false, agentRuns)
				stop()
			}()
			err := run(running)
			stop()
			if err != nil || ctx.Err() != nil {
				return err
			}
		}
		log.Info("leaving the API server's address to this node's agent for as long as that runs")
		for gone := false; !gone && ctx.Err() == nil; {
			gone = wait.PollUntilContextTimeout(ctx, time.Second, agentRestart, false, agentRuns) != nil
		}
	}
	return nil
}

// readStandInSettings returns the settings that a stand-in has left, and whether they could be read.
func readStandInSettings(dir string) (Settings, bool) {
	var s Settings
	data, err := os.ReadFile(state.StandInPath(dir))
	if err != nil || json.Unmarshal(data, &s) != nil {
		return Settings{}, false
	}
	s, err = Parse(base.Map(s.Addresses, netip.Addr.String), base.Map(s.Ports, func(p uint16) int { return int(p) }))
	return s, err == nil
}

// followStandIn returns the settings that now count. standInSeenAt is when a stand-in last ran.
func followStandIn(dir string, current Settings, standInSeenAt *time.Time) Settings {
	if state.IsLocked(state.StandInPath(dir)) {
		*standInSeenAt = time.Now()
		if s, ok := readStandInSettings(dir); ok { // Otherwise the file is being written.
			return s
		}
	} else if time.Since(*standInSeenAt) > standInSettingsLast && !current.IsZero() {
		removeStandInSettings(dir)
		return Settings{}
	}
	return current
}

// removeStandInSettings does nothing while the stand-in runs.
func removeStandInSettings(dir string) {
	if path := state.StandInPath(dir); !state.IsLocked(path) {
		_ = os.Remove(path) // At worst a later agent keeps to those settings for a while.
	}
}
