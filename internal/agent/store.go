//go:build linux

package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"purelb/bgp"
	"purelb/internal/base/privatefile"
	"purelb/internal/base/wake"
)

const recordVersion = 1

// record is the state file. Each loop owns one section, and replaces it whole.
type record struct {
	Version int    `json:"version"`
	Node    string `json:"node"`
	// BootID keeps a record from outliving the kernel state that it describes.
	BootID string       `json:"bootID"`
	Local  localRecord  `json:"local"`
	Remote remoteRecord `json:"remote"`
	// Exported holds the learned routes that we have put in the kernel.
	Exported []bgp.KernelRoute `json:"exported,omitempty"`
}

// store keeps the state file. The agent works without one, so every failure is
// only a warning.
type store struct {
	path string
	lock *os.File
	log  *zap.Logger
	// loaded is what the last agent of this boot left, if anything.
	loaded record
	wake   wake.Signal
	// failing keeps a lasting failure to one log line.
	failing bool

	mu      sync.Mutex
	current record
	dirty   bool
}

func statePath(dir, node string) string { return filepath.Join(dir, url.PathEscape(node)+".json") }

// openStore waits until no other agent runs on this node, and reads the state
// file. It calls beat while it waits, and returns false if ctx ends first.
func openStore(ctx context.Context, dir, node string, log *zap.Logger, beat func()) (*store, bool) {
	s := &store{path: statePath(dir, node), log: log, wake: wake.NewSignal()}
	for first := true; ; first = false {
		var err error
		// Any other error comes up again, with its warning, at the first write.
		if s.lock, err = lockNode(dir); !errors.Is(err, errLocked) {
			break
		}
		if first {
			log.Warn("another agent is running on this node; waiting for it to stop", zap.String("file", s.path))
		}
		if beat(); !wake.Sleep(ctx, 100*time.Millisecond) {
			return nil, false
		}
	}
	for _, draft := range privatefile.Drafts(s.path) {
		_ = os.Remove(draft) // An agent that keeps being killed must not fill the directory.
	}
	var err error
	switch s.loaded, err = readRecord(s.path, node); {
	case errors.Is(err, fs.ErrNotExist):
		log.Info("no state file from this boot; taking no address until the API server is reached", zap.String("file", s.path))
	case err != nil:
		log.Warn("ignoring the state file", zap.String("file", s.path), zap.Error(err))
	}
	s.current = s.loaded
	s.current.Version, s.current.Node, s.current.BootID = recordVersion, node, bootID()
	return s, true
}

var errLocked = errors.New("an agent is running on this node")

// lockPath is named for the network namespace, since that is what two agents
// would fight over, whatever their node names.
func lockPath(dir string) string {
	var ns unix.Stat_t
	_ = unix.Stat("/proc/self/ns/net", &ns) // Without /proc, all share one lock.
	return filepath.Join(dir, fmt.Sprintf("net-%d.lock", ns.Ino))
}

// lockNode takes a lock that lasts until the file is closed or the process ends.
func lockNode(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(lockPath(dir), os.O_CREATE|os.O_RDONLY, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		_ = f.Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			err = errLocked
		}
		return nil, err
	}
	return f, nil
}

func bootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
}

// readRecord returns an empty record with any error. One from an earlier boot counts as missing.
func readRecord(path, node string) (record, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return record{}, err
	}
	var r record
	err = json.Unmarshal(data, &r)
	switch {
	case r.Version > recordVersion:
		err = fmt.Errorf("it has version %d, and this program reads version %d", r.Version, recordVersion)
	case err != nil:
		err = fmt.Errorf("it is damaged: %w", err)
	case r.Version != recordVersion || r.Node != node:
		err = fmt.Errorf("it is not the record of node %s", node)
	case r.BootID == "" || r.BootID != bootID():
		err = fs.ErrNotExist
	default:
		return r, nil
	}
	return record{}, err
}

// update changes the record, which is written soon after. What change puts in
// it must not be changed afterwards.
func (s *store) update(change func(*record)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.current)
	s.dirty = true
	s.wake.Notify()
}

func (s *store) run(ctx context.Context) {
	for wake.Await(ctx, s.wake) {
		s.flush()
		wake.Sleep(ctx, 50*time.Millisecond)
	}
}

// close writes what is unwritten. Call it after run has returned.
func (s *store) close() {
	s.flush()
	if s.lock != nil {
		_ = s.lock.Close()
	}
}

func (s *store) flush() {
	s.mu.Lock()
	r, dirty := s.current, s.dirty
	s.dirty = false
	s.mu.Unlock()
	if !dirty {
		return
	}
	err := writeRecord(s.path, r)
	if err != nil && !s.failing {
		s.log.Warn("cannot write the state file, so an agent that restarts while the API server is down cannot fail over",
			zap.Error(err), zap.String("fix", "point --state-dir at a writable directory that outlives the process"))
	}
	s.failing = err != nil
}

// writeRecord does not sync: only a reboot loses the page cache, and it voids the record.
func writeRecord(path string, r record) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return privatefile.WriteUnsynced(path, data)
}
