//go:build linux && system

package system

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"purelb/test/lab"
)

func TestOutsideTheCheckout(t *testing.T) {
	l := lab.New(t, lab.Options{Nodes: 1, KubeProxy: true, Bare: true})
	r, node := built(t, l), l.Nodes[0]
	run := func(t *testing.T, dir string, args ...string) string {
		t.Helper()
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Dir = dir
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", cmd, err, out)
		}
		return string(out)
	}
	serve := func(t *testing.T, name, binary string) {
		t.Helper()
		t.Chdir(filepath.Dir(binary))
		node.Purelb.Binary = binary
		node.Purelb.Start(t)
		defer node.Purelb.Stop(t)
		node.Purelb.WaitReady(t)
		l.Apply(t, lab.DefaultGroup)
		l.CreateService(t, lab.Service{Name: name})
		l.Client.WaitFetch(t, l.WaitAddresses(t, name, 1)[0])
	}

	t.Run("the archive serves a Service", func(t *testing.T) {
		run(t, r.dir, "sha256sum", "--check", "SHA256SUMS")
		dir := t.TempDir()
		run(t, dir, "tar", "--extract", "--strip-components=1", "--file", r.file(".tar.gz"))
		offers := run(t, dir, "bash", "-c", `. completion/bash; COMP_WORDS=(./kubectl-purelb manifests --im) COMP_CWORD=2; _purelb; echo "${COMPREPLY[@]}"`)
		if offers != "--image\n" {
			t.Errorf("bash completes --im to %q", offers)
		}
		serve(t, "archive", filepath.Join(dir, "purelb"))
	})
	t.Run("a build of a clone serves a Service", func(t *testing.T) {
		dir, config := t.TempDir(), l.WriteFile(t, "gitconfig", "[safe]\ndirectory = *\n")
		t.Setenv("GIT_CONFIG_GLOBAL", config) // Under sudo the checkout is another user's.
		run(t, dir, "git", "clone", "--quiet", "file://"+lab.Root(t), ".")
		run(t, dir, "go", "build", ".")
		serve(t, "clone", filepath.Join(dir, "purelb"))
	})
	t.Run("the image can be pushed", func(t *testing.T) {
		const registry = "127.0.0.1:5000"
		l.Control.Start(t, "crane", "registry", "serve", "--address", registry)
		lab.Eventually(t, "the registry", func() error {
			_, err := l.Control.Get("http://" + registry + "/v2/")
			return err
		})
		dir := t.TempDir()
		run(t, dir, "tar", "--extract", "--file", r.imageTar())
		pushed := strings.TrimSpace(l.Control.Run(t, "crane", "push", dir, registry+"/purelb:"+r.version))
		l.Control.Run(t, "crane", "validate", "--remote", pushed)
		index, err := os.ReadFile(filepath.Join(dir, "index.json"))
		lab.Must(t, err)
		if _, digest, _ := strings.Cut(pushed, "@"); digest == "" || !strings.Contains(string(index), digest) {
			t.Errorf("pushed %s, which is not the image in %s", pushed, index)
		}
	})
}
