package release

import (
	"crypto/md5"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
)

// Dist returns, by file name, an archive and a Debian package for each binary, and SHA256SUMS.
// source is the top of the checkout.
func Dist(source fs.FS, version string, binaries ...Binary) (map[string][]byte, error) {
	out := map[string][]byte{}
	for _, b := range binaries {
		p := &packer{source: source, version: version, binary: b}
		base := fmt.Sprintf("purelb_%s_linux_%s", version, b.Arch)
		out[base+".tar.gz"], out[base+".deb"] = p.archive(base), p.deb()
		if p.err != nil {
			return nil, p.err
		}
	}
	var sums []byte
	for _, name := range slices.Sorted(maps.Keys(out)) {
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(out[name]), name)
	}
	out["SHA256SUMS"] = sums
	return out, nil
}

// packer packs one binary, and collects the errors met.
type packer struct {
	source  fs.FS
	version string
	binary  Binary
	err     error
}

func (p *packer) read(name string) []byte {
	data, err := fs.ReadFile(p.source, name)
	p.err = errors.Join(p.err, err)
	return data
}

func (p *packer) pack(files []file) []byte {
	data, err := compressedTarball(files...)
	p.err = errors.Join(p.err, err)
	return data
}

// programs returns the binary and kubectl's plugin link, in dir.
func (p *packer) programs(dir string) []file {
	return []file{{name: dir + "/purelb", data: p.binary.Data, executable: true}, {name: dir + "/kubectl-purelb", link: "purelb"}}
}

// manual returns the documentation, in dir. Edge sites often cannot look it up.
func (p *packer) manual(dir string) (files []file) {
	for _, pattern := range []string{"README.md", "CHANGELOG.md", "CONTRIBUTING.md", "docs/*.md"} {
		names, err := fs.Glob(p.source, pattern)
		p.err = errors.Join(p.err, err)
		for _, name := range names {
			files = append(files, file{name: path.Join(dir, name), data: p.read(name)})
		}
	}
	return files
}

func (p *packer) archive(dir string) []byte {
	return p.pack(slices.Concat(p.programs(dir), p.manual(dir), []file{
		{name: dir + "/LICENSE", data: p.read("LICENSE")},
		{name: dir + "/systemd/purelb.service", data: p.read("systemd/purelb.service")},
		{name: dir + "/systemd/purelb-handover.service", data: p.read("systemd/purelb-handover.service")},
		{name: dir + "/systemd/purelb.env", data: p.read("systemd/purelb.env")},
		{name: dir + "/completion/bash", data: p.read("deploy/completion/bash")},
		{name: dir + "/completion/zsh", data: p.read("deploy/completion/zsh")},
	}))
}

func (p *packer) deb() []byte {
	const settings = "etc/purelb/purelb.env"
	files := slices.Concat(p.programs("usr/bin"), p.manual("usr/share/doc/purelb"), []file{
		{name: "usr/share/doc/purelb/copyright", data: p.read("LICENSE")},
		{name: "usr/lib/systemd/system/purelb.service", data: p.read("systemd/purelb.service")},
		{name: "usr/lib/systemd/system/purelb-handover.service", data: p.read("systemd/purelb-handover.service")},
		{name: settings, data: p.read("systemd/purelb.env")},
		{name: "usr/share/bash-completion/completions/purelb", data: p.read("deploy/completion/bash")},
		{name: "usr/share/zsh/vendor-completions/_purelb", data: p.read("deploy/completion/zsh")},
	})
	var size int
	var sums []byte
	for _, f := range files {
		size += len(f.data)
		if f.link == "" && f.name != settings {
			sums = fmt.Appendf(sums, "%x  %s\n", md5.Sum(f.data), f.name)
		}
	}
	control := []file{
		{name: "control", data: fmt.Appendf(p.read("deploy/debian/control"), "Version: %s\nArchitecture: %s\nInstalled-Size: %d\n",
			debianVersion(p.version), strings.Replace(p.binary.Arch, "armv7", "armhf", 1), size/1024+1)},
		{name: "conffiles", data: []byte("/" + settings + "\n")},
		{name: "md5sums", data: sums},
	}
	for _, script := range []string{"postinst", "prerm", "postrm"} {
		control = append(control, file{name: script, data: p.read("deploy/debian/" + script), executable: true})
	}
	return ar(
		file{name: "debian-binary", data: []byte("2.0\n")},
		file{name: "control.tar.gz", data: p.pack(control)},
		file{name: "data.tar.gz", data: p.pack(files)},
	)
}

// debianVersion keeps the order of versions: 1.0.0-rc1 comes before 1.0.0, and git's 1.0.0-5-gabc1234 after it.
func debianVersion(version string) string {
	version = regexp.MustCompile(`-(\d+)-(g[0-9a-f]+)`).ReplaceAllString(version, "+$1.$2")
	return strings.ReplaceAll(version, "-", "~")
}

// ar returns the outer archive of a Debian package, as deb(5) describes it.
func ar(members ...file) []byte {
	out := []byte("!<arch>\n")
	for _, m := range members {
		out = fmt.Appendf(out, "%-16s%-12d%-6d%-6d%-8s%-10d`\n", m.name, stamp.Unix(), 0, 0, "100644", len(m.data))
		out = append(out, m.data...)
		if len(m.data)%2 == 1 {
			out = append(out, '\n')
		}
	}
	return out
}
