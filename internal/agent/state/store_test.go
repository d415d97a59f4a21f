//go:build linux

package state

import (
	"context"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
)

var testVIP = netip.MustParseAddr("192.0.2.10")

// reopen opens the store of node "a", and returns what it read and the warnings that it gives.
func reopen(t *testing.T, dir string) (*Store, Record, *observer.ObservedLogs) {
	core, logs := observer.New(zap.WarnLevel)
	s, saved := Open(t.Context(), dir, "a", zap.New(core), func() {})
	if s == nil {
		t.Fatal("the store did not open")
	}
	return s, saved, logs
}

func hold(r *Record) { r.Local.Held = map[int][]netip.Addr{2: {testVIP}} }

func TestStateFileIsUsedOnlyIfSound(t *testing.T) {
	for name, tt := range map[string]struct {
		old, new, warning string
		used              bool
	}{
		"as written":    {used: true},
		"earlier boot":  {old: `"bootID":"`, new: `"bootID":"x`},
		"newer version": {old: `{"version":1`, new: `{"version":2`, warning: "version 2"},
		"another node":  {old: `"node":"a"`, new: `"node":"b"`, warning: "not the record of node a"},
		"damaged":       {old: testVIP.String(), new: "ten", warning: "damaged"},
	} {
		dir := filepath.Join(t.TempDir(), "new")
		s, _, _ := reopen(t, dir)
		s.Update(hold)
		s.Close()
		data, err := os.ReadFile(s.path)
		if err == nil {
			err = os.WriteFile(s.path, []byte(strings.Replace(string(data), tt.old, tt.new, 1)), 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
		s, saved, logs := reopen(t, dir)
		s.Close()
		var warning string
		for _, entry := range logs.All() {
			warning += entry.ContextMap()["error"].(string)
		}
		if used := len(saved.Local.Held) > 0; used != tt.used || !strings.Contains(warning, tt.warning) || (warning == "") != (tt.warning == "") {
			t.Errorf("%s: used: %v, with the warning %q", name, used, warning)
		}
	}
}

func TestUnwritableStateDirWarnsOnce(t *testing.T) {
	s, _, logs := reopen(t, filepath.Join(os.DevNull, "state"))
	for range 3 {
		s.Update(hold)
		s.flush()
	}
	if n := logs.FilterMessageSnippet("cannot write the state file").Len(); n != 1 {
		t.Errorf("got %d warnings", n)
	}
}

func TestSecondAgentWaitsForTheFirst(t *testing.T) {
	dir := t.TempDir()
	first, _, _ := reopen(t, dir)
	ctx, giveUp := context.WithCancel(t.Context())
	if s, _ := Open(ctx, dir, "b", zap.NewNop(), giveUp); s != nil {
		t.Fatal("two agents have the store")
	}
	first.Update(hold)
	second, saved := Open(t.Context(), dir, "a", zap.NewNop(), first.Close)
	if len(saved.Local.Held) == 0 {
		t.Fatal("the second agent did not get what the first left")
	}
	second.Close()
}

func TestDraftsOfAKilledAgentAreRemoved(t *testing.T) {
	dir := t.TempDir()
	ours, anothers := filepath.Join(dir, "a.json.new123"), filepath.Join(dir, "b.json.new123")
	for _, path := range []string{ours, anothers} {
		if err := os.WriteFile(path, []byte("{"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	s, _, _ := reopen(t, dir)
	s.Close()
	if left, _ := filepath.Glob(filepath.Join(dir, "*.new*")); len(left) != 1 || left[0] != anothers {
		t.Errorf("the drafts left are %q, want only that of the other node", left)
	}
}

func TestAFailedWriteIsReportedAndRepeated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		obstacle := filepath.Join(t.TempDir(), "file")
		if err := os.WriteFile(obstacle, nil, 0o600); err != nil {
			t.Fatal(err)
		}
		s, _, _ := reopen(t, filepath.Join(obstacle, "state"))
		go s.Run(t.Context())
		s.Update(hold)
		time.Sleep(time.Minute)
		if trouble := s.Trouble(); !strings.Contains(trouble, obstacle) || !strings.Contains(trouble, "--state-dir") {
			t.Errorf("the trouble is %q", trouble)
		}
		if err := os.Remove(obstacle); err != nil {
			t.Fatal(err)
		}
		time.Sleep(2 * retryAfter)
		if r, err := Read(s.path, "a"); err != nil || r.Stale || len(r.Local.Held) == 0 || s.Trouble() != "" {
			t.Errorf("the file has %+v, %v, and the trouble is %q", r, err, s.Trouble())
		}
	})
}
