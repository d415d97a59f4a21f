package tools

import (
	"fmt"
	"os"
	"path/filepath"
)

// Released is the name, for Path, of the first release's purelb.
const Released = "purelb-released"

const releasedCommit = "00866282c8e10636990470cf9a6a892b99b38ef3"

// released builds that commit from the checkout's history.
func released() (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	dir, err := cached("purelb-"+releasedCommit, func(dir string) error {
		source, archive := filepath.Join(dir, "source"), filepath.Join(dir, "source", "source.tar")
		if err := os.MkdirAll(source, 0o755); err != nil {
			return err
		}
		if err := run(root, "git", "archive", "--output", archive, releasedCommit); err != nil {
			return fmt.Errorf("the upgrade test builds commit %.7s, which is not in this checkout's history: "+
				"use a full clone, or run `git fetch --unshallow` (%w)", releasedCommit, err)
		}
		progress("Building the first release, %.7s (once)", releasedCommit)
		if err := run(source, "tar", "-xf", archive); err != nil {
			return err
		}
		if err := run(source, "go", "build", "-buildvcs=false", "-o", filepath.Join(dir, Released), "."); err != nil {
			return err
		}
		return os.RemoveAll(source)
	})
	return filepath.Join(dir, Released), err
}
