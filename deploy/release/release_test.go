package release

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/x509"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
)

var binaries = []Binary{{"amd64", []byte("one")}, {"arm64", []byte("two")}, {"armv7", []byte("three")}}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// untar returns the regular files of an archive.
func untar(t *testing.T, archive io.Reader) map[string][]byte {
	t.Helper()
	files := map[string][]byte{}
	for r := tar.NewReader(archive); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		check(t, err)
		if header.Typeflag == tar.TypeReg {
			files[header.Name], err = io.ReadAll(r)
			check(t, err)
		}
	}
}

func TestImageHoldsOnlyTheBinaryAndRoots(t *testing.T) {
	image, err := Image("localhost/purelb:1.2.3", "purelb", binaries...)
	check(t, err)
	files := untar(t, bytes.NewReader(image))
	blob := func(d descriptor) []byte { return files["blobs/sha256/"+strings.TrimPrefix(d.Digest, "sha256:")] }
	decode := func(data []byte) (m manifest) {
		check(t, json.Unmarshal(data, &m))
		return m
	}
	images := decode(blob(decode(files["index.json"]).Manifests[0])).Manifests
	for i, want := range []platform{{"linux", "amd64", ""}, {"linux", "arm64", ""}, {"linux", "arm", "v7"}} {
		if *images[i].Platform != want {
			t.Errorf("image %d is for %v, want %v", i, images[i].Platform, want)
		}
		layer, err := gzip.NewReader(bytes.NewReader(blob(decode(blob(images[i])).Layers[0])))
		check(t, err)
		content := untar(t, layer)
		if len(content) != 2 || !bytes.Equal(content["usr/bin/purelb"], binaries[i].Data) ||
			!x509.NewCertPool().AppendCertsFromPEM(content["etc/ssl/certs/ca-certificates.crt"]) {
			t.Errorf("the image for %v holds %v, want its own binary and the roots", want, slices.Sorted(maps.Keys(content)))
		}
	}
}

func TestDistIsReproducible(t *testing.T) {
	first, err := Dist(os.DirFS("../.."), "1.2.3", binaries...)
	check(t, err)
	second, err := Dist(os.DirFS("../.."), "1.2.3", binaries...)
	check(t, err)
	if !maps.EqualFunc(first, second, bytes.Equal) || bytes.Count(first["SHA256SUMS"], []byte("\n")) != 2*len(binaries) {
		t.Errorf("want the same two files for each binary, but got\n%s\nand then\n%s", first["SHA256SUMS"], second["SHA256SUMS"])
	}
}

func TestDebianVersion(t *testing.T) {
	for version, want := range map[string]string{
		"1.2.3": "1.2.3", "1.2.3-rc1": "1.2.3~rc1", "1.2.3-5-gabc1234": "1.2.3+5.gabc1234", "1.2.3-rc1-5-gabc1234-dirty": "1.2.3~rc1+5.gabc1234~dirty",
	} {
		if got := debianVersion(version); got != want {
			t.Errorf("debianVersion(%q) = %q, want %q", version, got, want)
		}
	}
}
