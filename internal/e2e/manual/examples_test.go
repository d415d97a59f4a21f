//go:build linux

package manual

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"purelb/internal/lab"
)

var (
	yamlBlock = regexp.MustCompile("(?ms)^```yaml\n(.*?)^```")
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
				if strings.Contains(example, "purelb.io/v1\nkind: ServiceGroup") {
					example = l.CLI(t, "migrate", "--offline", "-f", l.WriteFile(t, "v1.yaml", example)).OK(t)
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
