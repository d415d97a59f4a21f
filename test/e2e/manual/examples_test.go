//go:build linux

package manual

import (
	"fmt"
	"path/filepath"
	"regexp"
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

// Each page's examples must pass the API server's strict validation, and then the controller's own.
func TestEveryExampleApplies(t *testing.T) {
	l := lab.New(t, lab.Options{Nodes: 1, Enable: []string{"metallb", "metallb-config"}})
	created, applied := map[string]bool{}, 0
	for path, text := range pages(t) {
		for i, block := range yamlBlock.FindAllStringSubmatch(text, -1) {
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

func TestNoExampleEscapesBeingApplied(t *testing.T) {
	for path, text := range pages(t) {
		for _, block := range matches(fenced, yamlBlock.ReplaceAllString(text, "")) {
			if strings.Contains(block, "apiVersion:") || strings.Contains(block, "```yaml") || strings.Contains(block, "```yml") {
				t.Errorf("%s: put this in a yaml block of its own, without indent:\n%s", filepath.Base(path), block)
			}
		}
	}
}
