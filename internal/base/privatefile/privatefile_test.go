package privatefile

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func wantFile(t *testing.T, path, want string) {
	t.Helper()
	info, statErr := os.Stat(path)
	data, err := os.ReadFile(path)
	if statErr != nil || err != nil || string(data) != want || info.Mode().Perm() != 0o600 {
		t.Errorf("got %q, %v, %v; want %q with mode 0600", data, info, err, want)
	}
	if drafts := Drafts(path); len(drafts) > 0 {
		t.Errorf("left behind: %v", drafts)
	}
}

func TestAPublicFileBecomesPrivate(t *testing.T) {
	for _, replace := range []func(string, []byte) error{Write, WriteUnsynced} {
		path := filepath.Join(t.TempDir(), "token")
		if err := errors.Join(os.WriteFile(path, []byte("old and longer"), 0o644), replace(path, []byte("new"))); err != nil {
			t.Fatal(err)
		}
		wantFile(t, path, "new")
	}
}

func TestADraftWithoutANumberIsFound(t *testing.T) {
	path := filepath.Join(t.TempDir(), "node.json")
	// Earlier releases wrote the state file by this name.
	if err := os.WriteFile(path+".new", nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if got := Drafts(path); !slices.Equal(got, []string{path + ".new"}) {
		t.Errorf("the drafts are %v", got)
	}
}

func TestAFailureKeepsTheOldFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "token")
	if err := Write(path, []byte("old")); err != nil {
		t.Fatal(err)
	}
	err := write(path, []byte("new"), func(draft *os.File) error {
		if got := Drafts(path); !slices.Equal(got, []string{draft.Name()}) {
			t.Errorf("the drafts are %v, want %s", got, draft.Name())
		}
		return &os.PathError{Op: "sync", Path: draft.Name(), Err: errors.New("the disk is full")}
	})
	if want := "cannot write " + path + ": the disk is full"; err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
	if err := Write(path+".newer", nil); err != nil { // No draft, despite its name.
		t.Fatal(err)
	}
	wantFile(t, path, "old")
}
