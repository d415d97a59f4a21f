package migrate

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/internal/kube"
	"purelb/internal/model"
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

// reopenIfUndone calls for a new plan if a v1 CRD was put back by hand. The old plan would take
// its conversion for done, and delete the old agents.
func (p *progress) reopenIfUndone(ctx context.Context, client *kube.Client) error {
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
