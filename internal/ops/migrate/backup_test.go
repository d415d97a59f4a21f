package migrate

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const smallBackup = `crds:
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: servicegroups.purelb.io}
  spec: {names: {kind: ServiceGroup}, versions: [{name: v1, served: true, storage: true}]}
kind: PureLBMigrationBackup
objects:
- apiVersion: purelb.io/v1
  kind: ServiceGroup
  metadata:
    name: lan
    namespace: purelb
version: 1
`

func TestEditedBackups(t *testing.T) {
	for _, tc := range []struct{ from, to, refusal string }{
		{"\n", "\r\n", ""},
		{"crds:", "\uFEFFcrds:", ""},
		{"    name: lan", "\tname: lan", "line 11"},
		{"    name: lan\n", "", `"ServiceGroup purelb/" lacks a valid metadata.name`},
		{"name: lan", "name: My LAN", "lacks a valid metadata.name"},
		{"    namespace: purelb\n", "", "or metadata.namespace"},
		{"version: 1\n", "", "not a complete backup"},
	} {
		path := filepath.Join(t.TempDir(), "backup.yaml")
		if err := os.WriteFile(path, []byte(strings.ReplaceAll(smallBackup, tc.from, tc.to)), 0o600); err != nil {
			t.Fatal(err)
		}
		switch b, err := readBackup(path); {
		case tc.refusal == "" && (err != nil || describeAll(b.Objects) != "ServiceGroup purelb/lan"):
			t.Errorf("with %q: got %+v, %v", tc.to, b, err)
		case tc.refusal != "" && (err == nil || !strings.Contains(err.Error(), tc.refusal)):
			t.Errorf("with %q for %q: got %v, want %q", tc.to, tc.from, err, tc.refusal)
		}
	}
}
