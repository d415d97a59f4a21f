package migrate

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"purelb/test/golden"
)

// wantGoldenBackup requires b to hold all that the stored file does, and no more.
func wantGoldenBackup(t *testing.T, b *backup) {
	t.Helper()
	if got, want := describeAll(b.Objects), "LBNodeAgent purelb/default, ServiceGroup default/routed, ServiceGroup purelb/default"; got != want {
		t.Errorf("it has the objects %q, want %q", got, want)
	}
	if got := fmt.Sprint(len(b.CRDs), len(b.Installed), len(b.Rights), b.Services[2].Addresses); got != "2 2 3 [192.168.1.238 2001:db8:1::1:382]" {
		t.Errorf("its CRDs, workloads, rights and third Service are %s", got)
	}
	written, err := yaml.Marshal(b)
	if err != nil || !bytes.Equal(written, golden.Bytes(t, "migration-backup.yaml")) {
		t.Errorf("written again (error %v), it differs from the file:\n%s", err, written)
	}
}

func TestGoldenBackup(t *testing.T) {
	path := filepath.Join(t.TempDir(), "backup.yaml")
	if err := os.WriteFile(path, golden.Bytes(t, "migration-backup.yaml"), 0o600); err != nil {
		t.Fatal(err)
	}
	b, err := readBackup(path)
	if err != nil {
		t.Fatal(err)
	}
	wantGoldenBackup(t, b)
}

func TestGoldenProgress(t *testing.T) {
	stored := golden.Decode[corev1.ConfigMap](t, "migration-journal.yaml")
	if stored.Namespace != progressNamespace || stored.Name != progressName {
		t.Errorf("it is in %s/%s, where today's code does not look", stored.Namespace, stored.Name)
	}
	reader, err := gzip.NewReader(bytes.NewReader(stored.BinaryData[progressKey]))
	if err != nil {
		t.Fatal(err)
	}
	decoder := json.NewDecoder(reader)
	decoder.DisallowUnknownFields()
	var j progress
	if err := decoder.Decode(&j); err != nil {
		t.Fatal(err)
	}
	if !j.Committed || j.Namespace != "purelb-system" || filepath.Base(j.BackupPath) != "migration-backup.yaml" ||
		describeAll(j.Converted) != "LBNodeAgent purelb-system/default, ServiceGroup default/routed, ServiceGroup purelb-system/default" {
		t.Errorf("committed %v, to %s, with the backup %s and the objects %s", j.Committed, j.Namespace, j.BackupPath, describeAll(j.Converted))
	}
	wantGoldenBackup(t, &j.Backup)
}
