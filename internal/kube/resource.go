package kube

import (
	"context"
	"fmt"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Resource reads and writes objects of one kind. Its errors work with apierrors.IsNotFound and the like.
type Resource[T any] struct{ at *location }

// Labeled limits List and Watch by a label selector.
func (r Resource[T]) Labeled(selector string) Resource[T] { return Resource[T]{r.at.labeled(selector)} }

// Where limits List and Watch by a field selector.
func (r Resource[T]) Where(selector string) Resource[T] { return Resource[T]{r.at.where(selector)} }

// Get reads one object.
func (r Resource[T]) Get(ctx context.Context, name string) (*T, error) {
	return as[T](r.at.do(ctx, "get", r.at.request(http.MethodGet).Name(name)))
}

// List reads all objects, a page at a time.
func (r Resource[T]) List(ctx context.Context) (all []*T, err error) {
	if err := r.at.list(ctx, func(obj any) { all = append(all, obj.(*T)) }); err != nil {
		return nil, r.at.explain(err, "list")
	}
	return all, nil
}

// Create stores a new object.
func (r Resource[T]) Create(ctx context.Context, obj *T) (*T, error) {
	return as[T](r.at.store(ctx, "create", r.at.request(http.MethodPost), new(*obj)))
}

// Update replaces an object, if its resourceVersion is current.
func (r Resource[T]) Update(ctx context.Context, obj *T) (*T, error) {
	// The server takes nothing but the status from a write to that subresource.
	if err := r.CheckWhole(obj); err != nil && !r.at.status {
		return nil, err
	}
	return as[T](r.at.store(ctx, "update", r.at.named(http.MethodPut, metaOf(obj).GetName()), new(*obj)))
}

// CheckWhole fails if obj has a bad field (see BadFieldOf), and so must not be copied or written back.
func (r Resource[T]) CheckWhole(obj *T) error {
	m := metaOf(obj)
	if bad := BadFieldOf(m); bad != nil {
		return fmt.Errorf("%s %s: %w", r.at.kind, Key(m), bad)
	}
	return nil
}

// UpdateStatus is Update on the status subresource.
func (r Resource[T]) UpdateStatus(ctx context.Context, obj *T) (*T, error) {
	return Resource[T]{r.at.ofStatus()}.Update(ctx, obj)
}

// Patch applies a JSON merge patch: any value that encodes to one, such as MetaPatch. Use it for
// cached objects, which are trimmed and so must never be sent back whole.
func (r Resource[T]) Patch(ctx context.Context, name string, patch any) (*T, error) {
	return as[T](r.at.send(ctx, "patch", r.at.named(http.MethodPatch, name), string(types.MergePatchType), patch))
}

// PatchStatus is Patch on the status subresource. For a Service it also sets annotations and
// finalizers, in the same atomic write, and can never touch the spec.
func (r Resource[T]) PatchStatus(ctx context.Context, name string, patch any) (*T, error) {
	return Resource[T]{r.at.ofStatus()}.Patch(ctx, name, patch)
}

// Delete removes an object. With a uid, it removes only the object that has it, not a later one of the same name.
func (r Resource[T]) Delete(ctx context.Context, name string, uid types.UID) error {
	return r.at.delete(ctx, name, uid)
}

// as gives a location's answer its type.
func as[T any](obj any, err error) (*T, error) {
	typed, ok := obj.(*T)
	if err == nil && !ok {
		err = fmt.Errorf("the API server answered with a %T in place of a %T", obj, typed)
	}
	return typed, err
}

func metaOf(obj any) metav1.Object { return obj.(metav1.Object) }

// Key returns "namespace/name", or the bare name of a cluster-scoped object. Caches use it.
func Key(obj metav1.Object) string {
	if obj.GetNamespace() == "" {
		return obj.GetName()
	}
	return obj.GetNamespace() + "/" + obj.GetName()
}
