package migrate

import (
	"context"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"purelb/internal/base/wake"
	"purelb/internal/kube"
)

// object is an API object of any kind. A backup must keep the fields that we do not know.
type object = unstructured.Unstructured

// kindOf works for the kinds that a migration touches, whose plurals are all regular.
func kindOf[T any](apiVersion, kind string) kube.Kind[T] {
	gvk := schema.FromAPIVersionAndKind(apiVersion, kind)
	return kube.Custom[T](gvk.Group, gvk.Version, strings.ToLower(kind)+"s", kind)
}

func apiFor(client *kube.Client, o *object) kube.Resource[object] {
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

func describeEach(objects []*object) []string {
	var names []string
	for _, o := range objects {
		names = append(names, describe(o))
	}
	return names
}

func describeAll(objects []*object) string { return strings.Join(describeEach(objects), ", ") }

// creatable returns a copy of o without what only the server may set.
func creatable(o *object) *object {
	o = o.DeepCopy()
	for _, field := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "managedFields", "selfLink"} {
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

func ignoreMissing(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// settle is how long the API servers of a cluster get to agree on a changed CRD.
const settle = time.Minute

// retry repeats a step's work while it meets another writer, or a server that has not yet seen a CRD change.
func retry(ctx context.Context, work func() error) error {
	for deadline := time.Now().Add(settle); ; {
		err := work()
		passing := apierrors.IsConflict(err) || apierrors.IsNotFound(err) || apierrors.IsAlreadyExists(err) ||
			apierrors.IsServiceUnavailable(err) || apierrors.IsTooManyRequests(err) || apierrors.IsServerTimeout(err)
		if !passing || time.Now().After(deadline) {
			return err
		}
		if !wake.Sleep(ctx, 50*time.Millisecond) {
			return fmt.Errorf("%w, after: %w", ctx.Err(), err)
		}
	}
}
