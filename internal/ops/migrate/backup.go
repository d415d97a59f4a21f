package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"purelb/crds/purelbv2"
	"purelb/internal/base/privatefile"
	"purelb/internal/kube"
	"purelb/internal/ops/metallb"
)

const (
	backupKind     = "PureLBMigrationBackup"
	backupVersion  = 1
	maxBackupBytes = 64 << 20
)

// backup is all that a migration changes or deletes, as it was, and the addresses that it must keep.
type backup struct {
	Kind    string      `json:"kind"`
	Created metav1.Time `json:"created"`
	// Cluster is the UID of the kube-system namespace.
	Cluster types.UID `json:"cluster,omitempty"`
	// CRDs are the v1 CRDs, and Objects the v1 objects. Both are empty when nothing is converted.
	CRDs    []*object `json:"crds"`
	Objects []*object `json:"objects"`
	// Installed are PureLB's Deployment and DaemonSet, and Rights their accounts, roles and bindings.
	Installed []*object          `json:"installed"`
	Rights    []*object          `json:"rights"`
	Services  []serviceAddresses `json:"services"`
	// From is empty for PureLB. Otherwise it names the load balancer whose workloads are in Installed.
	From string `json:"from,omitempty"`
	// Staying are the kube-vips that served Services and were not deleted, since they may hold the control plane's address.
	Staying []*object `json:"staying,omitempty"`
	// Hooks are MetalLB's validating webhooks, and Conversions the spec.conversion of its CRDs, by name.
	Hooks       []*object             `json:"hooks,omitempty"`
	Conversions map[string]conversion `json:"conversions,omitempty"`
	// Version sorts after every other key, so a file that was cut short lacks it.
	Version int `json:"version"`
}

// The load balancers from which a cluster can be taken over.
const (
	fromPureLB  = "PureLB"
	fromMetalLB = "MetalLB"
	fromKubeVIP = "kube-vip"
)

// isPartOf has, for each of those load balancers, the test for the objects that a migration may delete.
var isPartOf = map[string]func(*object) bool{fromPureLB: belongsToPureLB, fromMetalLB: belongsToMetalLB, fromKubeVIP: isRemovableKubeVIP}

func (b *backup) from() string { return cmp.Or(b.From, fromPureLB) }

func clusterID(ctx context.Context, client *kube.Client) (types.UID, error) {
	system, err := kube.Namespaces.In(client, "").Get(ctx, metav1.NamespaceSystem)
	if err != nil {
		return "", err
	}
	return system.UID, nil
}

// freePath returns path, or the first numbered form of it that does not exist. A backup is never overwritten.
func freePath(path string) string { return firstPath(path, isFree) }

func isFree(path string) bool {
	_, err := os.Lstat(path)
	return err != nil
}

// firstPath returns the first of "name.yaml", "name-2.yaml", "name-3.yaml"... that fits.
func firstPath(path string, fits func(string) bool) string {
	extension := filepath.Ext(path)
	for candidate, n := path, 2; ; n++ {
		if fits(candidate) {
			return candidate
		}
		candidate = fmt.Sprintf("%s-%d%s", strings.TrimSuffix(path, extension), n, extension)
	}
}

func timestamped(name string) string {
	return name + "-" + time.Now().UTC().Format("20060102-150405") + ".yaml"
}

// writeYAML makes a private file that is either complete and on the disk, or not there.
func writeYAML[T any](path string, value T) error {
	data, err := yaml.Marshal(value)
	if err != nil {
		return err
	}
	return privatefile.Write(path, data)
}

func readBackup(path string) (*backup, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxBackupBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxBackupBytes {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB, so it is no backup", path, maxBackupBytes>>20)
	}
	var header struct {
		Kind    string `json:"kind"`
		Version int    `json:"version"`
	}
	switch err := yaml.Unmarshal(data, &header); {
	case err != nil:
		return nil, fmt.Errorf("%s is not a complete backup from `purelb migrate --cluster` (%w): name the file that it wrote, as it wrote it", path, err)
	case header.Kind != backupKind || header.Version == 0:
		return nil, fmt.Errorf("%s is not a complete backup from `purelb migrate --cluster`: name the file that it wrote", path)
	case header.Version != backupVersion:
		return nil, fmt.Errorf("%s has format version %d, and this purelb reads %d: use the purelb that wrote it", path, header.Version, backupVersion)
	}
	b := &backup{}
	err = yaml.UnmarshalStrict(data, b)
	if err == nil {
		err = b.check()
	}
	if err != nil {
		return nil, fmt.Errorf("%s is damaged: %w", path, err)
	}
	return b, nil
}

// check refuses content that a migration would not have saved, since a rollback acts with an administrator's rights.
func (b *backup) check() error {
	if slices.Contains(slices.Concat(b.CRDs, b.Objects, b.Installed, b.Rights, b.Hooks, b.Staying), nil) {
		return errors.New("a list has an empty item")
	}
	for _, crd := range b.CRDs {
		if kind := crdKind(crd); !slices.Contains(convertedKinds, kind) || crd.GetName() != crdName(kind) || versionWith(crd, "storage") != "v1" {
			return fmt.Errorf("%q is not one of PureLB's v1 CRDs", crd.GetName())
		}
	}
	for _, o := range b.Objects {
		defines := func(crd *object) bool { return crdKind(crd) == o.GetKind() }
		if o.GroupVersionKind().Group != purelbv2.Group || !slices.ContainsFunc(b.CRDs, defines) {
			return fmt.Errorf("%q belongs to none of its CRDs", describe(o))
		}
		// The API server would refuse it only once the CRDs are frozen, and neither program reads them.
		if len(validation.IsDNS1123Subdomain(o.GetName()))+len(validation.IsDNS1123Label(o.GetNamespace())) > 0 {
			return fmt.Errorf("%q lacks a valid metadata.name or metadata.namespace", describe(o))
		}
	}
	for _, o := range slices.Concat(b.Installed, b.Rights) {
		if matches := isPartOf[b.from()]; matches == nil || !matches(o) {
			return fmt.Errorf("%q is not part of a %s install", describe(o), b.from())
		}
	}
	if slices.ContainsFunc(b.Hooks, func(o *object) bool { return o.GetKind() != metallb.WebhookKind }) {
		return errors.New("a hook is no " + metallb.WebhookKind)
	}
	for name := range b.Conversions {
		if !slices.Contains(metallb.MultiVersionCRDs, name) {
			return fmt.Errorf("%q is not one of MetalLB's CRDs", name)
		}
	}
	return nil
}
