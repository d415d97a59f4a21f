// Package manifest reads Kubernetes objects from files as people have them:
// YAML or JSON, Lists, anchors, Windows encodings and line ends.
//
// kubectl's own libraries say what a file means. A second parser only finds the
// line and the comments of each field, so that any later check can point at it.
// The package knows no kind: callers pick the Documents they want
// and decode them. Input past a limit is refused before it is expanded.
package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Stdin is the path that stands for standard input, and StdinName its name in problems.
const (
	Stdin     = "-"
	StdinName = "<stdin>"
)

var extensions = []string{".yaml", ".yml", ".json"}

// Read returns the documents in the given files and directories, in order.
// Directories are searched recursively for YAML and JSON files, leaving out
// hidden ones. A file that is named twice is read once.
func Read(paths []string, stdin io.Reader) ([]*Document, []Problem) {
	r := reader{parser: parser{trees: &treeCache{}}, seen: map[string]bool{}}
	for _, path := range paths {
		switch info, err := os.Stat(path); {
		case path == Stdin:
			r.readOnce(StdinName, path, stdin)
		case err == nil && info.IsDir():
			r.readDir(path)
		default:
			r.readFile(path)
		}
	}
	return r.documents, r.problems
}

type reader struct {
	parser
	seen  map[string]bool
	bytes int
}

func (r *reader) refuseFile(file, message, fix string) {
	r.file = file
	r.refuse(lineProblem(0, message, fix))
}

func (r *reader) unreadable(file string, err error) {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	r.refuseFile(file, "cannot be read: "+err.Error(), "name a readable file or directory, or - for standard input")
}

func (r *reader) readDir(root string) {
	found := false
	// The trailing separator makes WalkDir follow a root that is a symbolic link.
	root = filepath.Clean(root) + string(filepath.Separator)
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case r.full:
			return fs.SkipAll
		case err != nil:
			r.unreadable(path, err)
		case path != root && strings.HasPrefix(entry.Name(), "."):
			if entry.IsDir() {
				return fs.SkipDir
			}
		case slices.Contains(extensions, strings.ToLower(filepath.Ext(path))):
			// A pipe or device that nobody named could block for ever.
			if info, err := os.Stat(path); err != nil || info.Mode().IsRegular() {
				found = true
				r.readFile(path)
			}
		}
		return nil
	})
	if !found && !r.full {
		r.refuseFile(root, "the directory has no .yaml, .yml or .json file", "name the files themselves if they end otherwise")
	}
}

func (r *reader) readFile(path string) {
	file, err := os.Open(path)
	if err != nil {
		r.unreadable(path, err)
		return
	}
	defer file.Close()
	absolute, _ := filepath.Abs(path)
	target, _ := filepath.EvalSymlinks(absolute) // A pipe from the shell has none.
	r.readOnce(path, cmp.Or(target, path), file)
}

func (r *reader) readOnce(name, identity string, in io.Reader) {
	if r.full || r.seen[identity] {
		return
	}
	r.seen[identity] = true
	data, err := io.ReadAll(io.LimitReader(in, maxFileBytes+1))
	if err != nil {
		r.unreadable(name, err)
		return
	}
	r.bytes += len(data)
	switch {
	case len(data) > maxFileBytes:
		r.refuseFile(name, fmt.Sprintf("the file is larger than the limit of %d MiB", maxFileBytes>>20), "split it, or leave out the objects that are not load balancer configuration")
	case r.bytes > maxTotalBytes || len(r.seen) > maxFiles:
		r.full = true
		r.refuseFile(name, fmt.Sprintf("the input is larger than the limit of %d files or %d MiB in all", maxFiles, maxTotalBytes>>20), "name only the directories that hold load balancer configuration")
	default:
		r.parseFile(name, data)
	}
}
