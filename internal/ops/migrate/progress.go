package migrate

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"purelb/internal/kube"
	"purelb/internal/model"
	"purelb/internal/ops/convert"
)

// The progress is stored in one ConfigMap. Its name depends on no flag, and only administrators may write there.
const (
	progressNamespace = metav1.NamespaceSystem
	progressName      = "purelb-migration"
	progressKey       = "journal.json.gz"
)

// progress records an unfinished migration. It is kept in the cluster, so that any machine can finish
// the migration, with the decisions that were confirmed.
type progress struct {
	Backup     backup `json:"backup"`
	BackupPath string `json:"backupPath"`
	Namespace  string `json:"namespace"`
	// Converted are the v2 objects to end with.
	Converted []*object `json:"converted"`
	// Secrets hold MetalLB's BGP passwords, and are copied to Namespace.
	Secrets []model.SecretKey `json:"secrets,omitempty"`
	// Committed is set once the v1 objects can no longer be edited and are known to be those in Backup.
	// Until then no object has been changed, and a new run plans afresh.
	Committed bool `json:"committed"`
}

// loadProgress returns nil if no migration is in progress.
func loadProgress(ctx context.Context, client *kube.Client) (*progress, error) {
	stored, err := kube.ConfigMaps.In(client, progressNamespace).Get(ctx, progressName)
	if err != nil {
		return nil, kube.IgnoreNotFound(err)
	}
	p := &progress{}
	reader, err := gzip.NewReader(bytes.NewReader(stored.BinaryData[progressKey]))
	if err == nil {
		err = json.NewDecoder(io.LimitReader(reader, maxBackupBytes)).Decode(p)
	}
	if err == nil && p.Backup.Version != backupVersion {
		err = fmt.Errorf("it has format version %d", p.Backup.Version)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the record of an unfinished migration in ConfigMap %s/%s (%w): finish it with the purelb that began it, or use --rollback",
			progressNamespace, progressName, err)
	}
	return p, nil
}

// uncommitIfV1IsBack calls for a new plan if a v1 CRD was put back by hand. The old plan would take
// that CRD for converted, and delete the old agents.
func (p *progress) uncommitIfV1IsBack(ctx context.Context, client *kube.Client) error {
	for _, saved := range p.Backup.CRDs {
		live, err := getCRD(ctx, client, saved.GetName())
		if err != nil {
			return err
		}
		p.Committed = p.Committed && versionWith(live, "storage") != "v1"
	}
	return nil
}

func (p *progress) save(ctx context.Context, client *kube.Client) error {
	var data bytes.Buffer
	writer := gzip.NewWriter(&data)
	if err := errors.Join(json.NewEncoder(writer).Encode(p), writer.Close()); err != nil {
		return err
	}
	stored := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: progressName, Annotations: map[string]string{
			"kubernetes.io/description": "An unfinished migration. `purelb migrate --cluster` finishes it and deletes this.",
		}},
		BinaryData: map[string][]byte{progressKey: data.Bytes()},
	}
	api := kube.ConfigMaps.In(client, progressNamespace)
	_, err := api.Update(ctx, stored)
	if apierrors.IsNotFound(err) {
		_, err = api.Create(ctx, stored)
	}
	return err
}

func deleteProgress(ctx context.Context, client *kube.Client) error {
	return kube.IgnoreNotFound(kube.ConfigMaps.In(client, progressNamespace).Delete(ctx, progressName, ""))
}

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
	return m.planBackupCopy()
}

// planBackupCopy writes the stored backup to --backup, unless it is there already: the first run may have been on another machine.
func (m *migration) planBackupCopy() error {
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
		m.add("Write a copy of the backup to "+m.BackupPath, func(context.Context) error { return m.writeBackup() })
	}
	return nil
}
