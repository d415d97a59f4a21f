package kube

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"path"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"

	"go.uber.org/zap"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
)

// leaseServer simulates an API server that holds Leases. It uses no socket, so tests can run it on a
// simulated clock.
type leaseServer struct {
	mu      sync.Mutex
	version int
	leases  map[string]*coordinationv1.Lease
	links   []*link
}

// link is one client's connection.
type link struct {
	*leaseServer
	down, loseReply bool
	// notFound answers every request but discovery with a 404.
	notFound bool
	watches  []*stream
	// travel, if set, runs before a request arrives. An error takes the place of the reply.
	travel func(*http.Request) error
}

// stream is the body of a watch.
type stream struct {
	after  int
	events chan []byte
	ended  <-chan struct{}
	rest   []byte
}

func (s *stream) Read(p []byte) (int, error) {
	if len(s.rest) == 0 {
		select {
		case s.rest = <-s.events:
		case <-s.ended:
		}
	}
	if len(s.rest) == 0 {
		return 0, io.EOF
	}
	n := copy(p, s.rest)
	s.rest = s.rest[n:]
	return n, nil
}

func (s *stream) send(kind watch.EventType, lease *coordinationv1.Lease) {
	s.events <- encode(metav1.WatchEvent{Type: string(kind), Object: runtime.RawExtension{Raw: encode(lease)}})
}

func encode[T any](v T) []byte {
	text, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return text
}

// discoveredResource is the one resource that discovery lists.
const discoveredResource = "things"

var leaseType = metav1.TypeMeta{APIVersion: "coordination.k8s.io/v1", Kind: "Lease"}

func newLeaseServer() *leaseServer { return &leaseServer{leases: map[string]*coordinationv1.Lease{}} }

func (s *leaseServer) connect(t *testing.T) (*Cluster, *link) {
	t.Helper()
	l := &link{leaseServer: s}
	s.locked(func() { s.links = append(s.links, l) })
	client, err := NewClient(&rest.Config{Host: "http://simulated", Transport: l}, zap.NewNop())
	if err != nil {
		t.Fatal(err)
	}
	return NewCluster(t.Context(), client, "ns", "host"), l
}

func (s *leaseServer) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

func (s *leaseServer) put(lease *coordinationv1.Lease) {
	s.version++
	lease.TypeMeta, lease.Namespace, lease.ResourceVersion = leaseType, "ns", strconv.Itoa(s.version)
	s.leases[lease.Name] = lease
	for _, l := range s.links {
		for _, w := range l.watches {
			if s.version > w.after {
				w.send(watch.Modified, lease)
			}
		}
	}
}

func (l *link) setDown(down bool) {
	l.locked(func() {
		for _, w := range l.watches {
			close(w.events)
		}
		l.down, l.watches = down, nil
	})
}

func (l *link) RoundTrip(req *http.Request) (*http.Response, error) {
	if l.travel != nil {
		if err := l.travel(req); err != nil {
			return nil, err
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.down {
		return nil, &net.OpError{Op: "dial", Err: os.NewSyscallError("connect", syscall.ECONNREFUSED)}
	}
	reply := &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {runtime.ContentTypeJSON}}}
	if req.URL.Query().Has("watch") && !l.notFound {
		reply.Body = io.NopCloser(l.watch(req))
		return reply, nil
	}
	body, refusal := l.answer(req)
	if refusal != nil {
		refusal.ErrStatus.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
		reply.StatusCode, body = int(refusal.ErrStatus.Code), encode(refusal.ErrStatus)
	}
	if l.loseReply {
		l.loseReply = false
		return nil, io.ErrUnexpectedEOF
	}
	reply.Body = io.NopCloser(bytes.NewReader(body))
	return reply, nil
}

func (l *link) watch(req *http.Request) *stream {
	w := &stream{events: make(chan []byte, 1000), ended: req.Context().Done()}
	l.watches = append(l.watches, w)
	if query := req.URL.Query(); !query.Has("sendInitialEvents") {
		w.after, _ = strconv.Atoi(query.Get("resourceVersion"))
		return w
	}
	for _, lease := range l.leases {
		w.send(watch.Added, lease)
	}
	w.send(watch.Bookmark, &coordinationv1.Lease{TypeMeta: leaseType, ObjectMeta: metav1.ObjectMeta{
		ResourceVersion: strconv.Itoa(l.version), Annotations: map[string]string{metav1.InitialEventsAnnotationKey: "true"},
	}})
	return w
}

func (l *link) answer(req *http.Request) ([]byte, *apierrors.StatusError) {
	name, resource := path.Base(req.URL.Path), Leases.gvr.GroupResource()
	switch {
	case name == "v1":
		return encode(metav1.APIResourceList{APIResources: []metav1.APIResource{{Name: discoveredResource}}}), nil
	case l.notFound:
		return nil, apierrors.NewNotFound(resource, "")
	case req.Method != http.MethodGet:
	case name == resource.Resource:
		list := coordinationv1.LeaseList{TypeMeta: metav1.TypeMeta{APIVersion: leaseType.APIVersion, Kind: "LeaseList"}}
		list.ResourceVersion = strconv.Itoa(l.version)
		for _, name := range slices.Sorted(maps.Keys(l.leases)) {
			list.Items = append(list.Items, *l.leases[name])
		}
		return encode(list), nil
	case l.leases[name] == nil:
		return nil, apierrors.NewNotFound(resource, name)
	default:
		return encode(l.leases[name]), nil
	}
	var lease coordinationv1.Lease
	if err := json.NewDecoder(req.Body).Decode(&lease); err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	if old := l.leases[lease.Name]; old != nil && old.ResourceVersion != lease.ResourceVersion {
		return nil, apierrors.NewConflict(resource, lease.Name, nil)
	}
	l.put(&lease)
	return encode(lease), nil
}
