package release

import (
	"crypto/sha256"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// The parts of the OCI image format that we write.
type (
	descriptor struct {
		MediaType   string            `json:"mediaType"`
		Digest      string            `json:"digest"`
		Size        int               `json:"size"`
		Platform    *platform         `json:"platform,omitempty"`
		Annotations map[string]string `json:"annotations,omitempty"`
	}
	platform struct {
		OS           string `json:"os"`
		Architecture string `json:"architecture"`
		Variant      string `json:"variant,omitempty"`
	}
	// manifest is an image's manifest or, with Manifests, an index.
	manifest struct {
		SchemaVersion int          `json:"schemaVersion"`
		MediaType     string       `json:"mediaType"`
		Config        descriptor   `json:"config,omitzero"`
		Layers        []descriptor `json:"layers,omitempty"`
		Manifests     []descriptor `json:"manifests,omitempty"`
	}
	imageConfig struct {
		platform
		Config struct{ Entrypoint, Env []string } `json:"config"`
		RootFS struct {
			Type    string   `json:"type"`
			DiffIDs []string `json:"diff_ids"`
		} `json:"rootfs"`
	}
)

const (
	indexType    = "application/vnd.oci.image.index.v1+json"
	manifestType = "application/vnd.oci.image.manifest.v1+json"
	configType   = "application/vnd.oci.image.config.v1+json"
	layerType    = "application/vnd.oci.image.layer.v1.tar+gzip"
)

// Image returns an OCI image layout, as a tar, with one image named reference (REPOSITORY:TAG) for all the
// binaries' architectures. The image holds the program, as /usr/bin/NAME, and the CA roots.
func Image(reference, name string, binaries ...Binary) ([]byte, error) {
	l := &layout{}
	all := manifest{SchemaVersion: 2, MediaType: indexType}
	for _, b := range binaries {
		all.Manifests = append(all.Manifests, l.addImage(name, b))
	}
	named := l.add(indexType, l.encode(all))
	named.Annotations = map[string]string{
		"io.containerd.image.name":          reference,
		"org.opencontainers.image.ref.name": reference[strings.LastIndex(reference, ":")+1:],
	}
	data, err := tarball(append(l.blobs,
		file{name: "index.json", data: l.encode(manifest{SchemaVersion: 2, MediaType: indexType, Manifests: []descriptor{named}})},
		file{name: "oci-layout", data: []byte(`{"imageLayoutVersion":"1.0.0"}`)},
	)...)
	return data, errors.Join(l.err, err)
}

// layout collects blobs, and the errors met in making them.
type layout struct {
	blobs []file
	err   error
}

func (l *layout) addImage(name string, b Binary) descriptor {
	layer, err := tarball(
		file{name: "etc/ssl/certs/ca-certificates.crt", data: caRoots()},
		file{name: "usr/bin/" + name, data: b.Data, executable: true},
	)
	l.err = errors.Join(l.err, err)
	config := imageConfig{platform: platform{OS: "linux", Architecture: b.Arch}}
	if b.Arch == "armv7" {
		config.Architecture, config.Variant = "arm", "v7"
	}
	config.Config.Entrypoint, config.Config.Env = []string{"/usr/bin/" + name}, []string{"PATH=/usr/bin"}
	config.RootFS.Type, config.RootFS.DiffIDs = "layers", []string{digest(layer)}
	image := l.add(manifestType, l.encode(manifest{
		SchemaVersion: 2, MediaType: manifestType,
		Config: l.add(configType, l.encode(config)),
		Layers: []descriptor{l.add(layerType, compress(layer))},
	}))
	image.Platform = &config.platform
	return image
}

func (l *layout) add(mediaType string, data []byte) descriptor {
	d := descriptor{MediaType: mediaType, Digest: digest(data), Size: len(data)}
	l.blobs = append(l.blobs, file{name: "blobs/" + strings.Replace(d.Digest, ":", "/", 1), data: data})
	return d
}

func (l *layout) encode(v any) []byte {
	data, err := json.Marshal(v)
	l.err = errors.Join(l.err, err)
	return data
}

func digest(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }

// caRoots returns Mozilla's roots as go.mod pins them. The build machine's own may hold private ones, and change.
func caRoots() (roots []byte) {
	for root := range bundle.Roots() {
		if root.Constraint == nil { // A PEM file cannot say that a root is only partly trusted.
			roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return roots
}
