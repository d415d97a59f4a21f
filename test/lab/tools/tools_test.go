package tools

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
)

func TestDownloadChecksTheSum(t *testing.T) {
	pages := map[string]string{
		"/program": "program", "/tampered": "tampered", "/sum": fmt.Sprintf("%x  program\n", sha256.Sum256([]byte("program"))),
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, pages[r.URL.Path]) }))
	defer server.Close()
	for name, want := range map[string]bool{"program": true, "tampered": false} {
		path := filepath.Join(t.TempDir(), "new", name)
		if err := download(server.URL+"/"+name, server.URL+"/sum", path); (err == nil) != want || exists(path) != want {
			t.Errorf("%s: got the error %v, and the file exists: %v", name, err, exists(path))
		}
	}
}

func TestCacheKeepsOnlyCompleteWork(t *testing.T) {
	t.Setenv("LAB_CACHE", t.TempDir())
	interrupted := errors.New("interrupted")
	if _, err := cached("key", func(dir string) error { return errors.Join(os.MkdirAll(dir+"/half", 0o755), interrupted) }); !errors.Is(err, interrupted) {
		t.Fatalf("got %v, want the failure", err)
	}
	if dir, err := cached("key", func(dir string) error { return os.Mkdir(dir, 0o755) }); err != nil || exists(dir+"/half") {
		t.Fatalf("the second try did not start afresh: %v", err)
	}
	if _, err := cached("key", func(string) error { return interrupted }); err != nil {
		t.Errorf("complete work was repeated: %v", err)
	}
}
