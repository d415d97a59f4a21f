package install

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/util/yaml"

	"purelb/crds/purelbv2"
	"purelb/internal/kinds"
	"purelb/internal/kube"
)

// RefusedError names the objects that the identity in use may not create.
type RefusedError struct {
	Objects []string
	first   error
}

func (e *RefusedError) Error() string {
	return fmt.Sprintf("creating %s: %v", strings.Join(e.Objects, ", "), e.first)
}

// CreateMissing creates those objects of the YAML streams that the cluster lacks, changes no other, and waits until
// each CRD is established. It returns the kind and name of each object that it created. After a refusal it goes on
// with the other objects, and ends with a *RefusedError. Several processes may call it at once.
func CreateMissing(ctx context.Context, client *kube.Client, streams ...[]byte) (created []string, err error) {
	var refused RefusedError
	decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(bytes.Join(streams, []byte("\n---\n"))))
	for {
		var obj unstructured.Unstructured
		err := decoder.Decode(&obj.Object)
		switch {
		case errors.Is(err, io.EOF) && refused.first != nil:
			return created, &refused
		case errors.Is(err, io.EOF):
			return created, nil
		case err != nil:
			return created, err
		case obj.Object == nil:
			continue
		}
		name := obj.GetKind() + " " + kube.Key(&obj)
		made, err := createIfMissing(ctx, client, &obj)
		switch {
		case apierrors.IsForbidden(err):
			refused.Objects = append(refused.Objects, name)
			refused.first = cmp.Or(refused.first, err)
		case err != nil:
			return created, fmt.Errorf("creating %s: %w", name, err)
		case made:
			created = append(created, name)
		}
	}
}

func createIfMissing(ctx context.Context, client *kube.Client, obj *unstructured.Unstructured) (created bool, err error) {
	gvk := obj.GroupVersionKind()
	api := kube.Named[unstructured.Unstructured](gvk.Group, gvk.Version, gvk.Kind).In(client, obj.GetNamespace())
	// Look first: the API server refuses a creation that RBAC forbids even if the object exists.
	_, err = api.Get(ctx, obj.GetName())
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		_, err = api.Create(ctx, obj)
		created = err == nil
	}
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return false, err
	}
	if gvk.Kind != "CustomResourceDefinition" {
		return created, nil
	}
	return created, wait.PollUntilContextCancel(ctx, 50*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		crd, err := kube.CRDs.In(client, "").Get(ctx, obj.GetName())
		return err == nil && crd.Established(), err
	})
}

// While a migration rewrites its objects, a CRD serves only one of these versions. Neither PureLB nor purelb
// reads them, so neither ever acts on a configuration that is half converted.
//
// Each direction has its own version, so that an API server which serves it is known to store objects in the right
// form. With one name for both, a server that lags could still store v2 during a rollback, which then drops v2.
const (
	MigratingVersion = "migrating"
	RestoringVersion = "restoring"
)

// ErrV1Cluster says that the cluster still has to be migrated.
var ErrV1Cluster = errors.New("this cluster has PureLB's v1 CRDs, and nothing was changed: run `purelb migrate --cluster` to convert them")

// CheckVersion reports whether the cluster serves the v2 API. It returns ErrV1Cluster for v1 or an unfinished migration.
func CheckVersion(ctx context.Context, client *kube.Client) (bool, error) {
	served, err := kinds.ServiceGroups.Serves(ctx, client)
	if err != nil || served {
		return served, err
	}
	for _, version := range []string{"v1", MigratingVersion, RestoringVersion} {
		old, err := kube.Custom[metav1.PartialObjectMetadata](purelbv2.Group, version, "servicegroups", "ServiceGroup").Serves(ctx, client)
		if err != nil {
			return false, err
		}
		if old {
			return false, ErrV1Cluster
		}
	}
	return false, nil
}
