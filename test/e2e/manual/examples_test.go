//go:build linux

package manual

import (
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"purelb/test/lab"
)

var (
	yamlBlock = regexp.MustCompile("(?ms)^```yaml\n(.*?)^```")
	fenced    = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	namespace = regexp.MustCompile(`namespace: ([-a-z0-9]+)`)
	ourKinds  = regexp.MustCompile(`apiVersion: (purelb\.io|bgp\.purelb\.io|metallb\.io)/`)
)

func TestEveryExampleWorks(t *testing.T) {
	l := lab.New(t, lab.Options{Nodes: 2, Enable: []string{"metallb", "metallb-config"}})
	sh := newShell(t, l)
	working, removal := shellExamples(t)

	l.StartAll(t)
	t.Run("shell", func(t *testing.T) { sh.runAll(t, working) })
	// The YAML names servers that the lab lacks, so nothing may act on it.
	l.StopAll(t)
	t.Run("yaml", func(t *testing.T) { applyAll(t, l) })
	t.Run("removal", func(t *testing.T) { sh.runAll(t, removal) })
}

// Each page's YAML must pass the API server's strict validation, and then the controller's own.
func applyAll(t *testing.T, l *lab.Lab) {
	created, applied := map[string]bool{}, 0
	all := pages(t)
	for _, path := range slices.Sorted(maps.Keys(all)) { // One page's example may replace another's.
		for i, block := range yamlBlock.FindAllStringSubmatch(all[path], -1) {
			t.Run(fmt.Sprint(filepath.Base(path), "#", i+1), func(t *testing.T) {
				example := block[1]
				for _, match := range namespace.FindAllStringSubmatch(example, -1) {
					if name := match[1]; !created[name] {
						created[name] = true
						l.Apply(t, "{apiVersion: v1, kind: Namespace, metadata: {name: "+name+"}}")
					}
				}
				file := l.WriteFile(t, "example.yaml", example)
				l.Kubectl(t, "apply", "--validate=strict", "-f", file)
				if ourKinds.MatchString(example) {
					l.CLI(t, "validate", "-f", file).OK(t)
				}
				applied++
			})
		}
	}
	if applied == 0 {
		t.Fatal("no example was found")
	}
}

func TestNoExampleEscapes(t *testing.T) {
	for path, text := range pages(t) {
		for _, block := range matches(fenced, shellBlock.ReplaceAllString(yamlBlock.ReplaceAllString(text, ""), "")) {
			if slices.ContainsFunc(strings.Split(block, "\n"), func(line string) bool { return clusterTool.MatchString(strings.TrimLeft(line, " $")) }) {
				t.Errorf("%s: put this in an sh block, without indent:\n%s", filepath.Base(path), block)
			}
			if strings.Contains(block, "apiVersion:") || strings.Contains(block, "```yaml") || strings.Contains(block, "```yml") {
				t.Errorf("%s: put this in a yaml block of its own, without indent:\n%s", filepath.Base(path), block)
			}
		}
	}
}
