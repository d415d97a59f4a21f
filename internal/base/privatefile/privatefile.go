// Package privatefile writes files that only their owner can read. A reader sees the old content or
// the new, never a part, and a failure leaves the old file as it was.
package privatefile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// draftSuffix and a random number follow a file's name until it is complete.
const draftSuffix = ".new"

// Write replaces the file at path, with content that has reached the disk.
func Write(path string, data []byte) error { return write(path, data, (*os.File).Sync) }

// WriteUnsynced is Write for a file that need not outlive a power cut. It does not wait for the disk.
func WriteUnsynced(path string, data []byte) error {
	return write(path, data, func(*os.File) error { return nil })
}

func write(path string, data []byte, sync func(*os.File) error) error {
	draft, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+draftSuffix)
	if err != nil {
		return failure(path, err)
	}
	_, err = draft.Write(data)
	err = errors.Join(err, sync(draft), draft.Close())
	if err == nil {
		err = os.Rename(draft.Name(), path)
	}
	if err != nil {
		_ = os.Remove(draft.Name())
		return failure(path, err)
	}
	return nil
}

// failure names the file that was asked for, in place of its draft.
func failure(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("cannot write %s: %w", path, err)
}

// Drafts lists what writers of path have left beside it because they were killed.
func Drafts(path string) (drafts []string) {
	entries, _ := os.ReadDir(filepath.Dir(path)) // No directory, no drafts.
	for _, entry := range entries {
		if number, ok := strings.CutPrefix(entry.Name(), filepath.Base(path)+draftSuffix); ok && strings.Trim(number, "0123456789") == "" {
			drafts = append(drafts, filepath.Join(filepath.Dir(path), entry.Name()))
		}
	}
	return drafts
}
