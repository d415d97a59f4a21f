//go:build linux

package state

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// ErrLocked says that another process holds the node's lock.
var ErrLocked = errors.New("an agent is running on this node")

// LockPath is named for the network namespace, since that is what two agents
// would fight over, whatever their node names.
func LockPath(dir string) string { return nodeFile(dir, "lock") }

// AgentMarkPath names the file that an agent with a kubeconfig keeps locked from its start.
func AgentMarkPath(dir string) string { return nodeFile(dir, "agent") }

// StandInPath names the file in which a process without a kubeconfig leaves the API server's address for such an agent.
func StandInPath(dir string) string { return nodeFile(dir, "stand-in") }

func nodeFile(dir, suffix string) string {
	var ns unix.Stat_t
	_ = unix.Stat("/proc/self/ns/net", &ns) // Without /proc, all share one lock.
	return filepath.Join(dir, fmt.Sprintf("net-%d.%s", ns.Ino, suffix))
}

// Lock takes a lock that lasts until the file is closed or the process ends.
func Lock(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(LockPath(dir), os.O_CREATE|os.O_RDONLY, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		_ = f.Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			err = ErrLocked
		}
		return nil, err
	}
	return f, nil
}

// IsLocked reports whether a process keeps a file locked.
func IsLocked(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	return errors.Is(unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK)
}
