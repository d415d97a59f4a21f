//go:build linux

package state

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"go.uber.org/zap"

	"purelb/internal/base/privatefile"
	"purelb/internal/base/wake"
)

// retryAfter is the wait after a failed write.
const retryAfter = time.Second

var errOtherAgent = errors.New("another agent is running on this node; waiting for it to stop")

// Store writes the state file in the background. The agent works without the file, so no failure is fatal.
type Store struct {
	path    string
	lock    *os.File
	log     *zap.Logger
	changed wake.Signal

	mu      sync.Mutex
	current Record
	dirty   bool
	trouble string
}

// Open waits until no other agent runs on this node, and returns what the last agent of this boot
// left, if anything. It calls beat while it waits, and returns no Store if ctx ends first.
func Open(ctx context.Context, dir, node string, log *zap.Logger, beat func()) (*Store, Record) {
	s := &Store{path: Path(dir, node), log: log, changed: wake.NewSignal()}
	var err error
	for first := true; ; first = false {
		s.lock, err = Lock(dir)
		if !errors.Is(err, ErrLocked) {
			break // Any other error comes up again, with its warning, at the first write.
		}
		if first {
			log.Warn(errOtherAgent.Error(), zap.String("file", s.path))
		}
		beat()
		if !wake.Sleep(ctx, 100*time.Millisecond) {
			return nil, Record{}
		}
	}
	for _, draft := range privatefile.Drafts(s.path) {
		_ = os.Remove(draft) // An agent that keeps being killed must not fill the directory.
	}
	saved, err := Read(s.path, node)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		log.Info("no state file from this boot; taking no Service's address until the API server is reached", zap.String("file", s.path))
	case err != nil:
		log.Warn("ignoring the state file", zap.String("file", s.path), zap.Error(err))
	case !saved.Stale:
		// In a read-only directory the last agent could neither update the file nor move it aside.
		s.current, s.dirty = saved, true
		saved.Stale = !s.flush()
	}
	if saved.Stale {
		log.Warn("the state file may be out of date; keeping the addresses that are up, and taking no other until the API server is reached")
		s.current = Record{Exported: saved.Exported}
	}
	s.current.Version, s.current.Node, s.current.BootID = version, node, bootID()
	return s, saved
}

// Update changes the record, which is written soon after. What change puts in
// the record must not be changed afterwards.
func (s *Store) Update(change func(*Record)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.current)
	s.dirty = true
	s.changed.Notify()
}

// Trouble says why the file is not up to date, with the fix. It is empty while all is well.
func (s *Store) Trouble() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.trouble
}

// Run writes each change until ctx ends, and repeats a write that fails.
func (s *Store) Run(ctx context.Context) {
	for wake.Await(ctx, s.changed) {
		pause := 50 * time.Millisecond
		if !s.flush() {
			pause = retryAfter
			s.changed.Notify()
		}
		wake.Sleep(ctx, pause)
	}
}

// Close writes what is unwritten, and lets the next agent start. Call it after Run has returned.
func (s *Store) Close() {
	s.flush()
	if s.lock != nil {
		_ = s.lock.Close()
	}
}

// flush reports whether the file is up to date.
func (s *Store) flush() bool {
	s.mu.Lock()
	r, dirty := s.current, s.dirty
	s.dirty = false
	s.mu.Unlock()
	if !dirty {
		return true
	}
	err, trouble := write(s.path, r), ""
	if err == nil {
		_ = os.Remove(StalePath(s.path))
	} else {
		// The old file may name addresses whose Services are gone. Renaming works on a full disk.
		_ = os.Rename(s.path, StalePath(s.path))
		trouble = fmt.Sprintf("%v, so an agent that restarts while the API server is down cannot fail over: "+
			"free space there, or point --state-dir at a writable directory that outlives the process", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if trouble != "" && s.trouble == "" {
		s.log.Warn("cannot write the state file; trying again", zap.String("problem", trouble))
	}
	s.dirty, s.trouble = s.dirty || err != nil, trouble
	return err == nil
}

// write does not sync: only a reboot loses the page cache, and a reboot voids the record.
func write(path string, r Record) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return privatefile.WriteUnsynced(path, data)
}
