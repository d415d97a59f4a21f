package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

// Resource reads and writes objects of one kind. Its errors work with apierrors.IsNotFound and the like.
type Resource[T any] struct{ at *location }

// Labeled limits List and Watch by a label selector.
func (r Resource[T]) Labeled(selector string) Resource[T] { return Resource[T]{r.at.labeled(selector)} }

// Where limits List and Watch by a field selector.
func (r Resource[T]) Where(selector string) Resource[T] { return Resource[T]{r.at.where(selector)} }

// Get reads one object.
func (r Resource[T]) Get(ctx context.Context, name string) (*T, error) {
	return r.one(ctx, "get", r.at.request(http.MethodGet).Name(name))
}

// List reads all objects, a page at a time.
func (r Resource[T]) List(ctx context.Context) ([]*T, error) {
	var all []*T
	for opts := (metav1.ListOptions{Limit: 500}); ; {
		items, next, err := r.page(ctx, opts)
		if err != nil {
			return nil, r.at.explain(err, "list")
		}
		all = append(all, items...)
		opts.Continue = next
		if next == "" {
			return all, nil
		}
	}
}

// Create stores a new object.
func (r Resource[T]) Create(ctx context.Context, obj *T) (*T, error) {
	return r.send(ctx, "create", r.at.request(http.MethodPost), obj)
}

// Update replaces an object, if its resourceVersion is current.
func (r Resource[T]) Update(ctx context.Context, obj *T) (*T, error) {
	// The server takes nothing but the status from a write to that subresource.
	if err := r.CheckWhole(obj); err != nil && !r.at.status {
		return nil, err
	}
	return r.send(ctx, "update", r.at.named(http.MethodPut, metaOf(obj).GetName()), obj)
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
	body, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	req := r.at.named(http.MethodPatch, name).SetHeader("Content-Type", string(types.MergePatchType))
	return r.one(ctx, "patch", req.Body(body))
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

func (r Resource[T]) page(ctx context.Context, opts metav1.ListOptions) (items []*T, next string, err error) {
	result := r.at.listRequest(opts).Timeout(requestTimeout).Do(ctx)
	if !r.at.protobuf {
		return decodeList[T](result)
	}
	list, err := result.Get()
	if err != nil {
		return nil, "", err
	}
	err = meta.EachListItem(list, func(o runtime.Object) error {
		items = append(items, any(o).(*T))
		return nil
	})
	return items, list.(metav1.ListInterface).GetContinue(), err
}

func (r Resource[T]) send(ctx context.Context, verb string, req *rest.Request, obj *T) (*T, error) {
	typed := *obj
	if o, ok := any(&typed).(interface{ GetObjectKind() schema.ObjectKind }); ok {
		o.GetObjectKind().SetGroupVersionKind(r.at.gvr.GroupVersion().WithKind(r.at.kind))
	}
	body, err := json.Marshal(&typed)
	if err != nil {
		return nil, err
	}
	return r.one(ctx, verb, req.SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body))
}

func (r Resource[T]) one(ctx context.Context, verb string, req *rest.Request) (*T, error) {
	// A leader's context checks its Lease here, even if its timer has not fired yet.
	err := ctx.Err()
	if err != nil {
		return nil, err
	}
	var out *T
	if result := req.Timeout(requestTimeout).Do(ctx); r.at.protobuf {
		out = new(T)
		err = result.Into(any(out).(runtime.Object))
	} else {
		out, err = decodeReply[T](result)
	}
	if err != nil {
		return nil, r.at.explain(err, verb)
	}
	return out, nil
}

func decodeReply[T any](result rest.Result) (*T, error) {
	if err := result.Error(); err != nil {
		return nil, err
	}
	body, _ := result.Raw()
	return decode[T](body)
}

// rawList leaves its items to be decoded one by one.
type rawList struct {
	Metadata metav1.ListMeta   `json:"metadata"`
	Items    []json.RawMessage `json:"items"`
}

func decodeList[T any](result rest.Result) (items []*T, next string, err error) {
	list, err := decodeReply[rawList](result)
	if err != nil {
		return nil, "", err
	}
	items = make([]*T, len(list.Items))
	for i, raw := range list.Items {
		items[i], err = decode[T](raw)
		if err != nil {
			return nil, "", err
		}
	}
	return items, list.Metadata.Continue, nil
}

func metaOf[T any](obj *T) metav1.Object { return any(obj).(metav1.Object) }

// Key returns "namespace/name", or the bare name of a cluster-scoped object. Caches use it.
func Key(obj metav1.Object) string {
	if obj.GetNamespace() == "" {
		return obj.GetName()
	}
	return obj.GetNamespace() + "/" + obj.GetName()
}
