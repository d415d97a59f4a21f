//go:build linux

package manual

import (
	"errors"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"purelb/test/lab"
)

// notRun lists the examples that this lab cannot run. purelb still has to accept their flags.
// Lines of other programs, such as make, apt, systemctl and kubeadm, are not run either.
var notRun = map[string]string{
	`^sudo `:                       "it changes the machine; test/e2e/system and test/e2e/controlplane cover the node's side",
	`rollout status`:               "there is no kubelet; test/e2e/system has one",
	`migrate --(cluster|rollback)`: "it needs another load balancer; test/e2e/migrate and test/e2e/switchover simulate them",
}

// given makes what a page expects its reader to have.
var given = map[string]string{
	"metallb.md":   "kubectl apply -f metallb/ -f metallb-workloads.yaml",
	"migration.md": "helm install purelb ./old-chart -n purelb --create-namespace --set lbnodeagent.localint=eth0",
}

// inLab adds the flags that sharing one lab needs. Helm finds purelb installed by other means, for which install.md
// gives these two. Nothing here finishes the deletion of a namespace.
var inLab = strings.NewReplacer(
	"helm install", "helm install --take-ownership --force-conflicts",
	"helm upgrade", "helm upgrade --force-conflicts",
	"| kubectl delete", "| kubectl delete --wait=false",
)

var (
	shellBlock  = regexp.MustCompile("(?ms)^```sh\n(.*?)^```")
	continued   = strings.NewReplacer("\\\n", " ", "|\n", "| ")
	comment     = regexp.MustCompile(`(^| +)#.*`)
	clusterTool = regexp.MustCompile(`(^|[|&] +)(sudo )?(\./|bin/)?(purelb|kubectl|helm) `)
	purelbArgs  = regexp.MustCompile(`(?:^|[|&] +)(?:sudo )?(?:\./|bin/)?purelb ([^|&>]*)`)
	// A report may fail until the daemons have caught up with the example before it.
	report = regexp.MustCompile(`^(bin/)?purelb (status|inspect|services|validate)\b`)
)

// example is one command of a shell block.
type example struct{ page, command string }

// shellExamples returns the commands that use purelb, kubectl or helm, with the README's first.
// Those under a heading "Removal" leave nothing to work with, so they come apart.
func shellExamples(t *testing.T) (working, removal []example) {
	t.Helper()
	all := pages(t)
	for _, path := range slices.Sorted(maps.Keys(all)) {
		for section := range strings.SplitSeq(all[path], "\n## ") {
			list := &working
			if strings.HasPrefix(section, "Removal\n") {
				list = &removal
			}
			for line := range strings.Lines(continued.Replace(strings.Join(matches(shellBlock, section), ""))) {
				if command := strings.TrimSpace(comment.ReplaceAllString(line, "")); clusterTool.MatchString(command) {
					*list = append(*list, example{filepath.Base(path), command})
				}
			}
		}
	}
	if len(working) == 0 || len(removal) == 0 {
		t.Fatalf("found %d shell examples, and %d for the removal", len(working), len(removal))
	}
	return working, removal
}

// shell runs examples as an administrator, in a directory that has the files which they name.
type shell struct {
	*lab.Lab
	dir string
}

func newShell(t *testing.T, l *lab.Lab) shell {
	t.Helper()
	s := shell{l, filepath.Dir(l.WriteFile(t, "pool.yaml", matches(yamlBlock, manual(t, "README.md"))[0]))}
	purelb, err := exec.LookPath("purelb")
	lab.Must(t, err)
	lab.Must(t, os.CopyFS(s.dir, os.DirFS("testdata")))
	lab.Must(t, os.Symlink(filepath.Dir(purelb), filepath.Join(s.dir, "bin")))
	lab.Must(t, os.Symlink(filepath.Join(lab.Root(t), "deploy"), filepath.Join(s.dir, "deploy")))
	return s
}

func (s shell) exec(t *testing.T, command string) lab.Result {
	t.Helper()
	return s.Operator(t, lab.Command{Args: []string{"bash", "-o", "pipefail", "-c", command}, Dir: s.dir})
}

func (s shell) runAll(t *testing.T, examples []example) {
	for i, e := range examples {
		t.Run(e.page, func(t *testing.T) {
			if command, ok := given[e.page]; ok && (i == 0 || examples[i-1].page != e.page) {
				s.exec(t, command).OK(t)
			}
			s.run(t, e.command)
		})
	}
}

func (s shell) run(t *testing.T, command string) {
	for pattern, why := range notRun {
		if regexp.MustCompile(pattern).MatchString(command) {
			t.Logf("not run, since %s: %s", why, command)
			for _, args := range matches(purelbArgs, command) {
				lab.WantText(t, s.exec(t, "purelb "+args+" --help").OK(t), "Examples:")
			}
			return
		}
	}
	if report.MatchString(command) {
		lab.Eventually(t, command, func() error {
			if result := s.exec(t, command); result.Code != 0 {
				return errors.New(result.String())
			}
			return nil
		})
		return
	}
	s.exec(t, inLab.Replace(command)).OK(t)
	if strings.HasPrefix(command, "kubectl expose deployment web") {
		s.SetEndpoints(t, "web", s.Nodes...) // No controller here starts its pods.
	}
}

func TestEveryExcuseIsNeeded(t *testing.T) {
	working, removal := shellExamples(t)
	for pattern := range notRun {
		excuses := regexp.MustCompile(pattern)
		if !slices.ContainsFunc(append(working, removal...), func(e example) bool { return excuses.MatchString(e.command) }) {
			t.Errorf("notRun has %q, which no example matches", pattern)
		}
	}
}
