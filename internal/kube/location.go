package kube

import (
	"context"
	"encoding/json"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

// location builds the requests of one Resource. It has no type parameter, because the compiler
// repeats generic code for every kind, and that makes the binary larger.
type location struct {
	client         *Client
	gvr            schema.GroupVersionResource
	kind           string
	protobuf       bool
	namespace      string
	labels, fields string
	status         bool
}

func (l location) labeled(selector string) *location { l.labels = selector; return &l }
func (l location) where(selector string) *location   { l.fields = selector; return &l }
func (l location) ofStatus() *location               { l.status = true; return &l }

func (l *location) request(method string) *rest.Request {
	gvr := l.gvr
	root := "/apis/" + gvr.Group
	if gvr.Group == "" {
		root = "/api"
	}
	req := l.client.rest.Verb(method).AbsPath(root, gvr.Version).NamespaceIfScoped(l.namespace, l.namespace != "").Resource(gvr.Resource)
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

func (l *location) delete(ctx context.Context, name string, uid types.UID) error {
	opts := metav1.DeleteOptions{}
	if uid != "" {
		opts.Preconditions = &metav1.Preconditions{UID: &uid}
	}
	body, err := json.Marshal(opts)
	if err != nil {
		return err
	}
	req := l.named(http.MethodDelete, name).SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body)
	if err := ctx.Err(); err != nil {
		return err
	}
	return l.explain(req.Timeout(requestTimeout).Do(ctx).Error(), "delete")
}
