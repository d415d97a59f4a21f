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
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/rest"
)

// Resource reads and writes objects of one kind. Its errors work with apierrors.IsNotFound and the like.
type Resource[T any] struct {
	kind           Kind[T]
	client         *Client
	namespace      string
	labels, fields string
	status         bool
}

// Labeled limits List and Watch by a label selector.
func (r Resource[T]) Labeled(selector string) Resource[T] { r.labels = selector; return r }

// Where limits List and Watch by a field selector.
func (r Resource[T]) Where(selector string) Resource[T] { r.fields = selector; return r }

// Get reads one object.
func (r Resource[T]) Get(ctx context.Context, name string) (*T, error) {
	return r.one(ctx, "get", r.request(http.MethodGet).Name(name))
}

// List reads all objects, a page at a time.
func (r Resource[T]) List(ctx context.Context) ([]*T, error) {
	var all []*T
	for opts := (metav1.ListOptions{Limit: 500}); ; {
		items, next, err := r.page(ctx, opts)
		if err != nil {
			return nil, r.explain(err, "list")
		}
		all = append(all, items...)
		if opts.Continue = next; next == "" {
			return all, nil
		}
	}
}

// Create stores a new object.
func (r Resource[T]) Create(ctx context.Context, obj *T) (*T, error) {
	return r.send(ctx, "create", r.request(http.MethodPost), obj)
}

// Update replaces an object, if its resourceVersion is current.
func (r Resource[T]) Update(ctx context.Context, obj *T) (*T, error) {
	return r.send(ctx, "update", r.named(http.MethodPut, metaOf(obj).GetName()), obj)
}

// UpdateStatus is Update on the status subresource.
func (r Resource[T]) UpdateStatus(ctx context.Context, obj *T) (*T, error) {
	r.status = true
	return r.Update(ctx, obj)
}

// Patch applies a JSON merge patch: any value that encodes to one, such as MetaPatch. Use it for
// cached objects, which are trimmed and so must never be sent back whole.
func (r Resource[T]) Patch(ctx context.Context, name string, patch any) (*T, error) {
	body, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	req := r.named(http.MethodPatch, name).SetHeader("Content-Type", string(types.MergePatchType))
	return r.one(ctx, "patch", req.Body(body))
}

// PatchStatus is Patch on the status subresource. For a Service it also sets annotations and
// finalizers, in the same atomic write, and can never touch the spec.
func (r Resource[T]) PatchStatus(ctx context.Context, name string, patch any) (*T, error) {
	r.status = true
	return r.Patch(ctx, name, patch)
}

// Delete removes an object. With a uid, it removes only that incarnation.
func (r Resource[T]) Delete(ctx context.Context, name string, uid types.UID) error {
	opts := metav1.DeleteOptions{}
	if uid != "" {
		opts.Preconditions = &metav1.Preconditions{UID: &uid}
	}
	body, err := json.Marshal(opts)
	if err != nil {
		return err
	}
	req := r.named(http.MethodDelete, name).SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body)
	if err := ctx.Err(); err != nil {
		return err
	}
	return r.explain(req.Timeout(requestTimeout).Do(ctx).Error(), "delete")
}

// MetaPatch is a merge patch of metadata. Embed it to patch more.
type MetaPatch struct {
	Metadata Meta `json:"metadata"`
}

// Meta is the metadata that patches change.
type Meta struct {
	// ResourceVersion, if set, makes the patch fail with a conflict when the object has changed since.
	ResourceVersion string `json:"resourceVersion,omitempty"`
	// A nil value removes its key.
	Annotations map[string]*string `json:"annotations,omitempty"`
	Labels      map[string]*string `json:"labels,omitempty"`
	// Finalizers replaces the whole list, so set ResourceVersion with it.
	Finalizers *[]string `json:"finalizers,omitempty"`
}

func (r Resource[T]) request(method string) *rest.Request {
	gvr := r.kind.gvr
	root := "/apis/" + gvr.Group
	if gvr.Group == "" {
		root = "/api"
	}
	req := r.client.rest.Verb(method).AbsPath(root, gvr.Version).NamespaceIfScoped(r.namespace, r.namespace != "").Resource(gvr.Resource)
	if !r.kind.protobuf {
		req.SetHeader("Accept", runtime.ContentTypeJSON)
	}
	return req
}

func (r Resource[T]) named(method, name string) *rest.Request {
	req := r.request(method).Name(name)
	if r.status {
		req.SubResource("status")
	}
	return req
}

func (r Resource[T]) selecting(opts metav1.ListOptions) metav1.ListOptions {
	opts.LabelSelector, opts.FieldSelector = r.labels, r.fields
	return opts
}

func (r Resource[T]) listRequest(opts metav1.ListOptions) *rest.Request {
	opts = r.selecting(opts)
	return r.request(http.MethodGet).SpecificallyVersionedParams(&opts, metav1.ParameterCodec, metav1.SchemeGroupVersion)
}

func (r Resource[T]) page(ctx context.Context, opts metav1.ListOptions) (items []*T, next string, err error) {
	result := r.listRequest(opts).Timeout(requestTimeout).Do(ctx)
	if !r.kind.protobuf {
		var list struct {
			Metadata metav1.ListMeta `json:"metadata"`
			Items    []*T            `json:"items"`
		}
		err := decodeJSON(result, &list)
		return list.Items, list.Metadata.Continue, err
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
		o.GetObjectKind().SetGroupVersionKind(r.kind.gvr.GroupVersion().WithKind(r.kind.kind))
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
	result, out := req.Timeout(requestTimeout).Do(ctx), new(T)
	if r.kind.protobuf {
		err = result.Into(any(out).(runtime.Object))
	} else {
		err = decodeJSON(result, out)
	}
	if err != nil {
		return nil, r.explain(err, verb)
	}
	return out, nil
}

func (r Resource[T]) explain(err error, verb string) error {
	resource := r.kind.gvr.GroupResource().String()
	if r.status {
		resource += "/status"
	}
	if r.namespace != "" {
		resource += " in namespace " + r.namespace
	}
	return r.client.explain(err, verb, resource)
}

func decodeJSON[T any](result rest.Result, into *T) error {
	if err := result.Error(); err != nil {
		return err
	}
	body, _ := result.Raw()
	if err := kjson.Unmarshal(body, into); err != nil {
		return fmt.Errorf("decoding the API server's reply: %w", err)
	}
	return nil
}

func metaOf[T any](obj *T) metav1.Object { return any(obj).(metav1.Object) }

// Key returns "namespace/name", or the bare name of a cluster-scoped object. Caches use it.
func Key(obj metav1.Object) string {
	if obj.GetNamespace() == "" {
		return obj.GetName()
	}
	return obj.GetNamespace() + "/" + obj.GetName()
}
