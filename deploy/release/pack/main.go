// Command pack turns the binaries in bin/linux-ARCH/ into the files in dist/. The Makefile runs it as
//
//	pack dist VERSION ARCH...
//	pack image VERSION ARCH...
package main

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"purelb/deploy/release"
)

func main() {
	if err := pack(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "pack:", err)
		os.Exit(1)
	}
}

func pack(args []string) error {
	if len(args) < 3 || args[0] != "dist" && args[0] != "image" {
		return errors.New("usage: pack dist|image VERSION ARCH [ARCH ...]")
	}
	version := args[1]
	if !regexp.MustCompile(`^[0-9][-.0-9A-Za-z]{0,100}$`).MatchString(version) {
		return fmt.Errorf("VERSION=%s must do as both an image tag and a Debian version: write it as 1.2.3 or 1.2.3-rc1", version)
	}
	var binaries []release.Binary
	for _, arch := range args[2:] {
		data, err := os.ReadFile(filepath.Join("bin", "linux-"+arch, "purelb"))
		if err != nil {
			return err
		}
		binaries = append(binaries, release.Binary{Arch: arch, Data: data})
	}
	files := map[string][]byte{}
	var err error
	if args[0] == "dist" {
		files, err = release.Dist(os.DirFS("."), version, binaries...)
	} else {
		files["purelb_"+version+"_image.tar"], err = release.Image("localhost/purelb:"+version, "purelb", binaries...)
	}
	if err := errors.Join(err, os.MkdirAll("dist", 0o755)); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		path := filepath.Join("dist", name)
		if err := os.WriteFile(path, files[name], 0o644); err != nil {
			return err
		}
		fmt.Println(path)
	}
	return nil
}
