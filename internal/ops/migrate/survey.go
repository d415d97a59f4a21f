package migrate

import (
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/crds/purelbv1"
	"purelb/internal/kube"
)

// takeBackup reads what a migration would change. earlier is the backup of a run that got no
// further than freezing, or nil.
func takeBackup(ctx context.Context, client *kube.Client, earlier *backup) (*backup, error) {
	b := &backup{}
	err := b.stamp(ctx, client)
	if err != nil {
		return nil, err
	}
	for _, kind := range convertedKinds {
		if err := b.addKind(ctx, client, kind, earlier); err != nil {
			return nil, err
		}
	}
	b.Installed, err = findWorkloads(ctx, client, isPureLBs)
	if err != nil {
		return nil, err
	}
	if len(b.Installed) > 0 {
		b.Rights, err = findRights(ctx, client, namespacesOf(b.Installed))
		if err != nil {
			return nil, err
		}
	}
	return b, nil
}

// stamp fills in what every backup has.
func (b *backup) stamp(ctx context.Context, client *kube.Client) (err error) {
	b.Kind, b.Version, b.Created = backupKind, backupVersion, metav1.Now()
	b.Cluster, err = clusterID(ctx, client)
	if err == nil {
		b.Services, err = listServiceAddresses(ctx, client)
	}
	return err
}

// addKind adds the CRD and the objects of a kind, if it is still v1.
func (b *backup) addKind(ctx context.Context, client *kube.Client, kind string, earlier *backup) error {
	crd, err := get(ctx, kube.WholeCRDs.In(client, ""), crdName(kind))
	if err != nil {
		return err
	}
	served := versionWith(crd, "served")
	if isFrozen(crd) {
		i := -1
		if earlier != nil {
			i = slices.IndexFunc(earlier.CRDs, func(saved *object) bool { return crdKind(saved) == kind })
		}
		if i < 0 {
			return errors.New("a rollback was interrupted, or the record of a migration was deleted: run `purelb migrate --rollback BACKUP` first")
		}
		crd = earlier.CRDs[i]
	}
	if versionWith(crd, "storage") != "v1" {
		return nil
	}
	objects, err := swap{client: client, target: crd}.list(ctx, served)
	for _, o := range objects {
		o.SetAPIVersion(purelbv1.APIVersion)
	}
	b.CRDs, b.Objects = append(b.CRDs, crd), append(b.Objects, objects...)
	return err
}
