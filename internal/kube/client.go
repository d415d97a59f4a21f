// Package kube is a lean Kubernetes client: typed requests, watches into trimmed caches, Events and
// a leader Lease. It links only the kinds that we use, and keeps only the fields that we read.
package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"purelb/internal/base"
)

// requestTimeout bounds every request but a watch. Callers that need less pass a deadline.
const requestTimeout = 30 * time.Second

// Client talks to one API server.
type Client struct {
	host    string
	rest    *rest.RESTClient
	dynamic *dynamic.DynamicClient
	log     *zap.Logger

	unreachable atomic.Bool
	outages     atomic.Uint64
	refusals    sync.Map // The refusals that have been logged, by the text of their fix.
}

// NewClient makes a client without contacting the server. It logs one line when the server goes
// away, one when it is back, and one for each verb that RBAC refuses.
func NewClient(cfg *rest.Config, log *zap.Logger) (*Client, error) {
	c := &Client{host: cfg.Host, log: log}
	cfg = rest.CopyConfig(cfg)
	cfg.QPS = -1 // Workers bound our concurrency, and the server has its own fairness.
	cfg.UserAgent = "purelb"
	cfg.DisableCompression = true
	cfg.WarningHandler = rest.NoWarnings{}
	if cfg.Dial == nil {
		cfg.Dial = (&net.Dialer{Timeout: 3 * time.Second}).DialContext
	}
	httpClient, err := rest.HTTPClientFor(cfg)
	if err != nil {
		return nil, fmt.Errorf("the credentials for %s are unusable: %w", cfg.Host, err)
	}
	// This is the outermost transport, so that it also sees a credential plugin fail.
	httpClient = &http.Client{Transport: &reachability{httpClient.Transport, c}, Timeout: httpClient.Timeout}
	c.dynamic, err = dynamic.NewForConfigAndClient(cfg, httpClient)
	if err != nil {
		return nil, err
	}
	cfg.GroupVersion = &corev1.SchemeGroupVersion
	cfg.NegotiatedSerializer = serializer.NewCodecFactory(newScheme()).WithoutConversion()
	cfg.ContentType = runtime.ContentTypeProtobuf
	c.rest, err = rest.RESTClientForConfigAndClient(cfg, httpClient)
	if err != nil {
		return nil, err
	}
	return c, nil
}

// Host returns the server's URL.
func (c *Client) Host() string { return c.host }

// Outages changes whenever the server has been out of reach.
func (c *Client) Outages() uint64 { return c.outages.Load() }

// ServerAddresses resolves the server's URL. It returns nothing if the name cannot be resolved.
func (c *Client) ServerAddresses(ctx context.Context) []netip.AddrPort {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	server := c.rest.Get().URL()
	port, _ := net.DefaultResolver.LookupPort(ctx, "tcp", cmp.Or(server.Port(), server.Scheme))
	addrs, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", server.Hostname())
	all := base.Map(addrs, func(addr netip.Addr) netip.AddrPort { return netip.AddrPortFrom(addr.Unmap(), uint16(port)) })
	base.Sort(all, netip.AddrPort.Compare)
	return all
}

// REST returns the underlying client, for paths that are no resource. Give it an AbsPath.
func (c *Client) REST() *rest.RESTClient { return c.rest }

// NoticeDeadServersSooner shortens client-go's 45 s wait on a connection to a server that lost
// power. client-go offers these settings only through the environment. Call it before NewClient.
func NoticeDeadServersSooner() {
	for _, name := range []string{"HTTP2_READ_IDLE_TIMEOUT_SECONDS", "HTTP2_PING_TIMEOUT_SECONDS"} {
		if os.Getenv(name) == "" {
			_ = os.Setenv(name, "6") // It fails only on a malformed name.
		}
	}
}

// newScheme names kinds one by one, since a group's AddToScheme would link all of its kinds.
func newScheme() *runtime.Scheme {
	s := runtime.NewScheme()
	s.AddKnownTypes(corev1.SchemeGroupVersion,
		&corev1.Service{}, &corev1.ServiceList{}, &corev1.Node{}, &corev1.NodeList{},
		&corev1.Namespace{}, &corev1.NamespaceList{}, &corev1.Secret{}, &corev1.SecretList{},
		&corev1.ConfigMap{}, &corev1.ConfigMapList{}, &corev1.Event{}, &corev1.EventList{})
	s.AddKnownTypes(discoveryv1.SchemeGroupVersion, &discoveryv1.EndpointSlice{}, &discoveryv1.EndpointSliceList{})
	s.AddKnownTypes(coordinationv1.SchemeGroupVersion, &coordinationv1.Lease{}, &coordinationv1.LeaseList{})
	metav1.AddToGroupVersion(s, corev1.SchemeGroupVersion)
	metav1.AddToGroupVersion(s, discoveryv1.SchemeGroupVersion)
	metav1.AddToGroupVersion(s, coordinationv1.SchemeGroupVersion)
	return s
}

// explain adds the fix to a refusal, and logs each kind of refusal once.
func (c *Client) explain(err error, verb, resource string) error {
	var fix string
	switch {
	case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return err
	case apierrors.IsForbidden(err):
		fix = fmt.Sprintf("grant %q on %s to this identity (`purelb manifests` prints the roles), or use another kubeconfig", verb, resource)
	case apierrors.IsUnauthorized(err):
		fix = "the API server does not accept these credentials: renew the token or certificate in the kubeconfig"
	default:
		return err
	}
	if _, logged := c.refusals.LoadOrStore(fix, true); !logged {
		c.log.Error("the API server refused a request", zap.Error(err), zap.String("fix", fix))
	}
	return fmt.Errorf("%w; %s", err, fix)
}

// Answered reports whether err is the API server's own verdict, as opposed to a failure to reach it.
// The client logs a failure to reach it once, so that loops need not.
func Answered(err error) bool {
	var status apierrors.APIStatus
	return errors.As(err, &status)
}

// IgnoreNotFound returns nil for the error that an object does not exist, and any other as it is.
func IgnoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// reachability turns a stream of failed requests into two log lines.
type reachability struct {
	next   http.RoundTripper
	client *Client
}

func (r *reachability) RoundTrip(req *http.Request) (*http.Response, error) {
	c := r.client
	// A request that began in an outage may fail after the server is back. That is not a new outage.
	wasAway := c.unreachable.Load()
	resp, err := r.next.RoundTrip(req)
	switch {
	case err == nil:
		if c.unreachable.Swap(false) {
			c.log.Info("the API server is reachable", zap.String("server", c.host))
		}
	case req.Context().Err() == nil && !wasAway && !c.unreachable.Swap(true):
		c.outages.Add(1)
		c.log.Warn("cannot reach the API server; waiting for it, and keeping the addresses that are up",
			zap.String("server", c.host), zap.Error(err))
	}
	return resp, err
}

// WrappedRoundTripper lets client-go find the transport below.
func (r *reachability) WrappedRoundTripper() http.RoundTripper { return r.next }
