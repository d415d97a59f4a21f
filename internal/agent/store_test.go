//go:build linux

package agent

import (
	"context"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
)

// reopen opens the store of node "a", and returns the warnings that it gives.
func reopen(t *testing.T, dir string) (*store, *observer.ObservedLogs) {
	core, logs := observer.New(zap.WarnLevel)
	s, ok := openStore(t.Context(), dir, "a", zap.New(core), func() {})
	if !ok {
		t.Fatal("the store did not open")
	}
	return s, logs
}

func hold(r *record) { r.Local.Held = map[int][]netip.Addr{2: {testVIP}} }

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
		s, _ := reopen(t, dir)
		s.update(hold)
		s.close()
		data, err := os.ReadFile(s.path)
		if err == nil {
			err = os.WriteFile(s.path, []byte(strings.Replace(string(data), tt.old, tt.new, 1)), 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
		s, logs := reopen(t, dir)
		s.close()
		var warning string
		for _, entry := range logs.All() {
			warning += entry.ContextMap()["error"].(string)
		}
		if used := len(s.loaded.Local.Held) > 0; used != tt.used || !strings.Contains(warning, tt.warning) || (warning == "") != (tt.warning == "") {
			t.Errorf("%s: used: %v, with the warning %q", name, used, warning)
		}
	}
}

func TestUnwritableStateDirWarnsOnce(t *testing.T) {
	s, logs := reopen(t, filepath.Join(os.DevNull, "state"))
	for range 3 {
		s.update(hold)
		s.flush()
	}
	if n := logs.FilterMessageSnippet("cannot write the state file").Len(); n != 1 {
		t.Errorf("got %d warnings", n)
	}
}

func TestSecondAgentWaitsForTheFirst(t *testing.T) {
	dir := t.TempDir()
	first, _ := reopen(t, dir)
	ctx, giveUp := context.WithCancel(t.Context())
	if _, ok := openStore(ctx, dir, "b", zap.NewNop(), giveUp); ok {
		t.Fatal("two agents have the store")
	}
	first.update(hold)
	second, ok := openStore(t.Context(), dir, "a", zap.NewNop(), first.close)
	if !ok || len(second.loaded.Local.Held) == 0 {
		t.Fatal("the second agent did not get what the first left")
	}
	second.close()
}

func TestDraftsOfAKilledAgentAreRemoved(t *testing.T) {
	dir := t.TempDir()
	ours, anothers := filepath.Join(dir, "a.json.new123"), filepath.Join(dir, "b.json.new123")
	for _, path := range []string{ours, anothers} {
		if err := os.WriteFile(path, []byte("{"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	s, _ := reopen(t, dir)
	s.close()
	if left, _ := filepath.Glob(filepath.Join(dir, "*.new*")); len(left) != 1 || left[0] != anothers {
		t.Errorf("the drafts left are %q, want only that of the other node", left)
	}
}
