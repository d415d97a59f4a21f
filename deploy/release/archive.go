// Package release packs built binaries into a container image, archives and Debian packages. It needs no other
// program, and the same input always gives the same bytes.
package release

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"path"
	"time"
)

// Binary is a program built for one Linux architecture.
type Binary struct {
	// Arch is "amd64", "arm64" or "armv7".
	Arch string
	Data []byte
}

// stamp is the time of every file. It is not zero, which some unpackers take for a fault.
var stamp = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)

// file is an entry of an archive.
type file struct {
	name       string
	data       []byte
	executable bool
	// link, if set, makes it a symbolic link.
	link string
}

// tarball returns the files, owned by root, each after the directories that lead to it.
func tarball(files ...file) ([]byte, error) {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	var err error
	made := map[string]bool{".": true}
	var mkdir func(string)
	mkdir = func(dir string) {
		if !made[dir] {
			made[dir] = true
			mkdir(path.Dir(dir))
			err = errors.Join(err, w.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: dir + "/", Mode: 0o755, ModTime: stamp}))
		}
	}
	for _, f := range files {
		mkdir(path.Dir(f.name))
		header := &tar.Header{Name: f.name, Size: int64(len(f.data)), Mode: 0o644, ModTime: stamp}
		if f.link != "" {
			header.Typeflag, header.Linkname, header.Mode = tar.TypeSymlink, f.link, 0o777
		} else if f.executable {
			header.Mode = 0o755
		}
		err = errors.Join(err, w.WriteHeader(header))
		_, writeErr := w.Write(f.data)
		err = errors.Join(err, writeErr)
	}
	err = errors.Join(err, w.Close())
	return out.Bytes(), err
}

func compress(data []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	// Writing to memory cannot fail.
	_, _ = w.Write(data)
	_ = w.Close()
	return out.Bytes()
}

func compressedTarball(files ...file) ([]byte, error) {
	data, err := tarball(files...)
	return compress(data), err
}
