package migrate

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"time"

	"sigs.k8s.io/yaml"

	"purelb/internal/ops/convert"
)

// resume takes up a migration that has committed to its plan. An option that differs from the first run's is followed
// where that is still possible, and refused where it is not.
func (m *migration) resume() error {
	m.summary = fmt.Sprintf("Finish the migration of %s that began at %s. Steps that are done change nothing.", m.client.Host(), m.Backup.Created.Format(time.RFC3339))
	converts := len(m.Backup.CRDs) > 0
	startOver := "or go back with `purelb migrate --rollback " + m.BackupPath + "` and begin again"
	if m.options.NamespaceGiven && m.options.Namespace != m.Namespace {
		if converts || m.Backup.From != "" {
			return fmt.Errorf("--namespace %s: the unfinished migration moves the objects to %s; give that, %s", m.options.Namespace, m.Namespace, startOver)
		}
		m.Namespace = m.options.Namespace // A takeover moves nothing, so it is bound to no namespace.
	}
	if converts && len(m.options.Subnets) > 0 {
		again := &progress{Backup: m.Backup, Namespace: m.Namespace}
		if _, err := again.convert(&convert.Network{Subnets: m.options.Subnets}); err != nil || !reflect.DeepEqual(again.Converted, m.Converted) {
			return fmt.Errorf("--node-subnet %v: the unfinished migration has made pools local or remote by other subnets; leave the flag out and edit the pools afterwards, %s", m.options.Subnets, startOver)
		}
	}
	return m.findBackup()
}

// findBackup sees that there is a backup where --backup asks for one, on this machine too.
func (m *migration) findBackup() error {
	want, err := yaml.Marshal(m.Backup)
	if err != nil {
		return err
	}
	isBackup := func(path string) bool {
		info, err := os.Stat(path)
		if err != nil || info.Size() != int64(len(want)) {
			return false
		}
		data, err := os.ReadFile(path)
		return err == nil && bytes.Equal(data, want)
	}
	if m.options.BackupPath == "" {
		if !isBackup(m.BackupPath) {
			m.note("the backup was written to %s, and this machine has no such copy of it; --backup FILE writes one", m.BackupPath)
		}
		return nil
	}
	path, err := filepath.Abs(m.options.BackupPath)
	if err != nil {
		return err
	}
	m.BackupPath = firstPath(path, func(path string) bool { return isFree(path) || isBackup(path) })
	if isFree(m.BackupPath) {
		m.add("Write a copy of the backup to "+m.BackupPath, func(context.Context, io.Writer) error { return m.writeBackup() })
	}
	return nil
}
