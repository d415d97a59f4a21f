package kube

import (
	"context"
	"encoding/json"
	"net/http"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

// location makes the requests of one Resource. It has no type parameter, because the compiler
// repeats generic code for every kind, and that makes the binary larger.
type location struct {
	kindInfo
	client         *Client
	namespace      string
	labels, fields string
	status         bool
}

func (l location) labeled(selector string) *location { l.labels = selector; return &l }
func (l location) where(selector string) *location   { l.fields = selector; return &l }
func (l location) ofStatus() *location               { l.status = true; return &l }

func (l *location) request(method string) *rest.Request {
	root := "/apis/" + l.gvr.Group
	if l.gvr.Group == "" {
		root = "/api"
	}
	req := l.client.rest.Verb(method).AbsPath(root, l.gvr.Version).NamespaceIfScoped(l.namespace, l.namespace != "").Resource(l.gvr.Resource)
	if !l.protobuf {
		req.SetHeader("Accept", runtime.ContentTypeJSON)
	}
	return req
}

func (l *location) named(method, name string) *rest.Request {
	req := l.request(method).Name(name)
	if l.status {
		req.SubResource("status")
	}
	return req
}

func (l *location) selecting(opts metav1.ListOptions) metav1.ListOptions {
	opts.LabelSelector, opts.FieldSelector = l.labels, l.fields
	return opts
}

func (l *location) listRequest(opts metav1.ListOptions) *rest.Request {
	opts = l.selecting(opts)
	return l.request(http.MethodGet).SpecificallyVersionedParams(&opts, metav1.ParameterCodec, metav1.SchemeGroupVersion)
}

func (l *location) explain(err error, verb string) error {
	resource := l.gvr.GroupResource().String()
	if l.status {
		resource += "/status"
	}
	if l.namespace != "" {
		resource += " in namespace " + l.namespace
	}
	return l.client.explain(err, verb, resource)
}

// run makes a request about one object.
func (l *location) run(ctx context.Context, verb string, req *rest.Request) (rest.Result, error) {
	// A leader's context checks its Lease here, even if its timer has not fired yet.
	if err := ctx.Err(); err != nil {
		return rest.Result{}, err
	}
	result := req.Timeout(requestTimeout).Do(ctx)
	return result, l.explain(result.Error(), verb)
}

// do makes a request that is answered with one object.
func (l *location) do(ctx context.Context, verb string, req *rest.Request) (any, error) {
	result, err := l.run(ctx, verb, req)
	if err != nil {
		return nil, err
	}
	if l.protobuf {
		return result.Get()
	}
	body, _ := result.Raw()
	return decode(body, l.newObject)
}

// send is do with a body in JSON.
func (l *location) send(ctx context.Context, verb string, req *rest.Request, contentType string, body any) (any, error) {
	encoded, err := json.Marshal(body)
	if err != nil {
		return nil, err
	}
	return l.do(ctx, verb, req.SetHeader("Content-Type", contentType).Body(encoded))
}

// store sends a whole object, after filling in its apiVersion and kind.
func (l *location) store(ctx context.Context, verb string, req *rest.Request, obj any) (any, error) {
	if o, ok := obj.(interface{ GetObjectKind() schema.ObjectKind }); ok {
		o.GetObjectKind().SetGroupVersionKind(l.gvr.GroupVersion().WithKind(l.kind))
	}
	return l.send(ctx, verb, req, runtime.ContentTypeJSON, obj)
}

// list calls each for every object, a page at a time.
func (l *location) list(ctx context.Context, each func(obj any)) (err error) {
	for opts := (metav1.ListOptions{Limit: 500}); ; {
		opts.Continue, err = l.readPage(l.listRequest(opts).Timeout(requestTimeout).Do(ctx), each)
		if err != nil || opts.Continue == "" {
			return err
		}
	}
}

// readPage calls each for the objects on one page, and returns the token for the next.
func (l *location) readPage(result rest.Result, each func(obj any)) (next string, err error) {
	if l.protobuf {
		page, err := result.Get()
		if err != nil {
			return "", err
		}
		return page.(metav1.ListInterface).GetContinue(), meta.EachListItem(page, func(obj runtime.Object) error { each(obj); return nil })
	}
	var page struct {
		Metadata metav1.ListMeta   `json:"metadata"`
		Items    []json.RawMessage `json:"items"`
	}
	if err := readJSON(result, &page); err != nil {
		return "", err
	}
	for _, item := range page.Items {
		obj, err := decode(item, l.newObject)
		if err != nil {
			return "", err
		}
		each(obj)
	}
	return page.Metadata.Continue, nil
}

func readJSON(result rest.Result, into any) error {
	body, err := result.Raw()
	if err != nil {
		return result.Error() // This has the server's own words.
	}
	return json.Unmarshal(body, into)
}

func (l *location) delete(ctx context.Context, name string, uid types.UID) error {
	opts := metav1.DeleteOptions{}
	if uid != "" {
		opts.Preconditions = &metav1.Preconditions{UID: &uid}
	}
	body, err := json.Marshal(opts)
	if err != nil {
		return err
	}
	_, err = l.run(ctx, "delete", l.named(http.MethodDelete, name).SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body))
	return err
}
