package migrate

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"

	"purelb/crds/bgpv1"
	"purelb/internal/base"
	"purelb/internal/kinds"
	"purelb/internal/kube"
	"purelb/internal/ops/install"
	"purelb/internal/ops/manifest"
)

// object is an API object of any kind. A backup must keep the fields that we do not know.
type object = unstructured.Unstructured

func kindOf[T any](apiVersion, kind string) kube.Kind[T] {
	gvk := schema.FromAPIVersionAndKind(apiVersion, kind)
	return kube.Named[T](gvk.Group, gvk.Version, kind)
}

func apiFor(client *kube.Client, o *object) kube.Resource[object] {
	if o.GetKind() == "BGPConfiguration" { // Its plural is irregular.
		return kube.Custom[object](bgpv1.Group, bgpv1.Version, kinds.BGPConfigurations.Plural(), o.GetKind()).In(client, o.GetNamespace())
	}
	return kindOf[object](o.GetAPIVersion(), o.GetKind()).In(client, o.GetNamespace())
}

// list returns the objects of a kind in all namespaces that match a field selector.
func list(ctx context.Context, client *kube.Client, apiVersion, kind, fields string) ([]*object, error) {
	// The items of a built-in kind's list have no type, which object needs in order to decode.
	items, err := kindOf[map[string]any](apiVersion, kind).In(client, "").Where(fields).List(ctx)
	var objects []*object
	for _, item := range items {
		o := &object{Object: *item}
		o.SetAPIVersion(apiVersion)
		o.SetKind(kind)
		o.SetManagedFields(nil)
		objects = append(objects, o)
	}
	return objects, err
}

// get returns nil if there is no such object.
func get(ctx context.Context, api kube.Resource[object], name string) (*object, error) {
	o, err := api.Get(ctx, name)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err == nil {
		o.SetManagedFields(nil)
	}
	return o, err
}

func describe(o *object) string { return o.GetKind() + " " + kube.Key(o) }

func describeEach(objects []*object) []string { return base.Map(objects, describe) }

func describeAll(objects []*object) string { return strings.Join(describeEach(objects), ", ") }

// creatable returns a copy of o without what only the server may set.
func creatable(o *object) *object {
	o = o.DeepCopy()
	for _, field := range manifest.ServerMetadata {
		unstructured.RemoveNestedField(o.Object, "metadata", field)
	}
	return o
}

func ignoreExisting[T any](_ T, err error) error {
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

// retry repeats work for up to a minute while it conflicts with another writer, or the API server has not yet seen a CRD change.
func retry(ctx context.Context, work func() error) error {
	return poll(ctx, time.Minute, func() (bool, error) {
		err := work()
		transient := apierrors.IsConflict(err) || apierrors.IsNotFound(err) || apierrors.IsAlreadyExists(err) ||
			apierrors.IsServiceUnavailable(err) || apierrors.IsTooManyRequests(err) || apierrors.IsServerTimeout(err)
		return !transient, err
	})
}

// poll calls check until it is done or the limit has passed, and returns its last error.
func poll(ctx context.Context, limit time.Duration, check func() (done bool, err error)) (last error) {
	_ = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, limit, true, func(context.Context) (done bool, _ error) {
		done, last = check()
		return done, nil
	})
	return cmp.Or(ctx.Err(), last)
}

// create adds those of the objects that the cluster lacks, with their namespaces.
func create(ctx context.Context, client *kube.Client, objects []*object) error {
	for _, o := range objects {
		if err := ensureNamespaceOf(ctx, client, o); err != nil {
			return err
		}
		if err := retry(ctx, func() error { return ignoreExisting(apiFor(client, o).Create(ctx, creatable(o))) }); err != nil {
			return fmt.Errorf("creating %s: %w", describe(o), err)
		}
	}
	return nil
}

// remove deletes those of the objects that are still there and still match.
func remove(ctx context.Context, client *kube.Client, objects []*object, match func(*object) bool) error {
	for _, o := range objects {
		live, err := get(ctx, apiFor(client, o), o.GetName())
		if err == nil && live != nil && match(live) {
			err = kube.IgnoreNotFound(apiFor(client, o).Delete(ctx, o.GetName(), live.GetUID()))
		}
		if err != nil {
			return fmt.Errorf("deleting %s: %w", describe(o), err)
		}
	}
	return nil
}

// createFromManifests creates those of the manifests' objects that are missing.
func createFromManifests(ctx context.Context, client *kube.Client, manifests ...[]byte) error {
	_, err := install.CreateMissing(ctx, client, manifests...)
	return err
}

// ensureNamespaceOf creates the namespace of o, if o has one and it is missing.
func ensureNamespaceOf(ctx context.Context, client *kube.Client, o *object) error {
	if o.GetNamespace() == "" {
		return nil
	}
	return createFromManifests(ctx, client, install.Namespace(o.GetNamespace(), false))
}

// copySecret copies a Secret to a namespace that has none of its name, and returns the original.
func copySecret(ctx context.Context, client *kube.Client, name, from, to string) (*corev1.Secret, error) {
	secret, err := kube.Secrets.In(client, from).Get(ctx, name)
	if err != nil {
		return nil, err
	}
	copied := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, Type: secret.Type, Data: secret.Data}
	return secret, ignoreExisting(kube.Secrets.In(client, to).Create(ctx, copied))
}
