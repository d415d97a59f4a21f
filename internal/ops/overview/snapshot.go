// Package overview explains a cluster's load balancing from the API alone. Read takes a snapshot, and
// the reports are pure functions of it. Their JSON is what the commands print, so fields may be
// added but never changed.
package overview

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"

	"purelb/allocator"
	"purelb/crds/bgpv1"
	"purelb/crds/purelbv2"
	"purelb/election"
	"purelb/internal/kinds"
	"purelb/internal/kube"
	"purelb/internal/model"
	"purelb/internal/model/marks"
	"purelb/internal/placement"
)

// Finding is one thing that is wrong.
type Finding struct {
	// Code is stable, for scripts.
	Code    string `json:"code"`
	Message string `json:"message"`
	// Fix is empty where Message includes it.
	Fix string `json:"fix,omitempty"`
}

func finding(code, fix, format string, args ...any) Finding {
	return Finding{code, fmt.Sprintf(format, args...), fix}
}

// Snapshot is the cluster at one moment.
type Snapshot struct {
	*Install
	Config *model.Config
	Nodes  []*corev1.Node
	// Leases are the live ones.
	Leases []election.Lease
	// Endpoints are by the Key of their Service.
	Endpoints map[string][]kube.Endpoint
	// Only limits the Services shown to one namespace.
	Only string
	BGP  []*bgpv1.BGPNodeStatus

	services []*corev1.Service
	groups   []*purelbv2.ServiceGroup
	// table is what the agents make of the rest.
	table     *placement.Table
	explained map[string][]model.Problem
}

// Install is what the Leases of the install namespace say.
type Install struct {
	Namespace string
	// Now is the API server's time.
	Now time.Time
	// Options are those that the controller runs with.
	Options    model.Options
	Controller Controller
	Members    []Member

	leases []*coordinationv1.Lease
}

// Controller is the holder of the leader Lease.
type Controller struct {
	// Leader is a host name, and empty if nobody leads.
	Leader  string `json:"leader"`
	Version string `json:"version,omitempty"`
}

// Member is a node with a Lease.
type Member struct {
	election.Lease
	Notes   marks.NodeNotes
	Version string
	// Age is the time since its last renewal.
	Age time.Duration
}

// Live reports whether the Lease is current. The API server notes times in whole seconds.
func (m Member) Live() bool { return m.Age <= m.Duration+time.Second }

// FindNamespace returns the install namespace: given, unless a controller has only ever run elsewhere.
func FindNamespace(ctx context.Context, client *kube.Client, given string) string {
	leases, _ := kube.Leases.In(client, "").Where("metadata.name=" + kube.LeaderLease).List(ctx) // Without the right to look, given stands.
	if len(leases) == 0 || slices.ContainsFunc(leases, func(l *coordinationv1.Lease) bool { return l.Namespace == given }) {
		return given
	}
	return leases[0].Namespace
}

// ReadInstall reads the Leases.
func ReadInstall(ctx context.Context, client *kube.Client, namespace string) (*Install, error) {
	in := &Install{Namespace: namespace, Now: serverTime(ctx, client), Options: model.Options{ServeClassless: true}}
	var err error
	if in.leases, err = kube.Leases.In(client, namespace).List(ctx); err != nil {
		return nil, err
	}
	for _, obj := range in.leases {
		process, ours := marks.ReadProcess[model.Options](obj)
		if obj.Name == kube.LeaderLease {
			in.readController(obj, process, ours)
		} else if lease, err := marks.DecodeLease(obj); err == nil {
			in.Members = append(in.Members, Member{lease, marks.ReadNodeNotes(obj), process.Release, in.age(obj)})
		}
	}
	in.Options.Namespace = namespace
	return in, nil
}

func (in *Install) readController(lease *coordinationv1.Lease, process marks.Process[model.Options], ours bool) {
	if ours {
		in.Options = process.Options
	}
	if in.age(lease) <= time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)+1)*time.Second {
		in.Controller.Leader, _, _ = strings.Cut(ptr.Deref(lease.Spec.HolderIdentity, ""), "_")
		in.Controller.Version = process.Release
	}
}

// age goes by the API server's note of the last write, since the writer's clock may be wrong.
func (in *Install) age(lease *coordinationv1.Lease) time.Duration {
	var last time.Time
	for _, entry := range lease.ManagedFields {
		if entry.Time != nil && entry.Time.After(last) && entry.FieldsV1 != nil && strings.Contains(entry.FieldsV1.String(), "renewTime") {
			last = entry.Time.Time
		}
	}
	if last.IsZero() && lease.Spec.RenewTime != nil {
		last = lease.Spec.RenewTime.Time
	}
	return max(in.Now.Sub(last), 0)
}

// serverTime falls back on our own clock.
func serverTime(ctx context.Context, client *kube.Client) time.Time {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, client.REST().Get().AbsPath("/version").URL().String(), nil)
	if err != nil {
		return time.Now()
	}
	resp, err := client.REST().Client.Do(req)
	if err != nil {
		return time.Now()
	}
	defer resp.Body.Close()
	if now, err := http.ParseTime(resp.Header.Get("Date")); err == nil {
		return now
	}
	return time.Now()
}

// Read takes a snapshot, all but its BGP.
func Read(ctx context.Context, client *kube.Client, in *Install, cfg *model.Config) (*Snapshot, error) {
	s := &Snapshot{Install: in, Config: cfg}
	var endpoints []*discoveryv1.EndpointSlice
	group, ctx := errgroup.WithContext(ctx)
	group.Go(list(ctx, kube.Services.In(client, ""), &s.services))
	group.Go(list(ctx, kube.Nodes.In(client, ""), &s.Nodes))
	group.Go(list(ctx, kube.EndpointSlices.In(client, ""), &endpoints))
	group.Go(list(ctx, kinds.ServiceGroups.In(client, ""), &s.groups))
	if err := group.Wait(); err != nil {
		return nil, err
	}
	s.index(endpoints)
	return s, nil
}

// ReadBGP fills in BGP.
func (s *Snapshot) ReadBGP(ctx context.Context, client *kube.Client) error {
	return list(ctx, kinds.BGPNodeStatuses.In(client, ""), &s.BGP)()
}

// list takes a kind without a CRD for one without objects.
func list[T any](ctx context.Context, api kube.Resource[T], into *[]*T) func() error {
	return func() (err error) {
		if *into, err = api.List(ctx); apierrors.IsNotFound(err) {
			return nil
		}
		return err
	}
}

func (s *Snapshot) index(endpoints []*discoveryv1.EndpointSlice) {
	s.Endpoints, s.table = map[string][]kube.Endpoint{}, placement.New("", s.Config)
	s.table.Endpoints = func(service string) ([]kube.Endpoint, bool) { return s.Endpoints[service], true }
	for _, slice := range endpoints {
		key := kube.ServiceOf(slice)
		s.Endpoints[key] = append(s.Endpoints[key], kube.UsableEndpoints(slice)...)
	}
	for _, m := range s.Members {
		if m.Live() {
			s.Leases = append(s.Leases, m.Lease)
			s.table.SetLease(m.Lease)
		}
	}
	for _, node := range s.Nodes {
		s.table.SetNode(node.Name, node)
	}
	for _, svc := range s.services {
		s.table.SetService(kube.Key(svc), svc)
	}
	s.explained = allocator.Explain(time.Now(), s.Config, s.services, s.Nodes, s.leases)
}

func (s *Snapshot) member(node string) *Member {
	if i := slices.IndexFunc(s.Members, func(m Member) bool { return m.Node == node }); i >= 0 {
		return &s.Members[i]
	}
	return nil
}

// CheckNode returns an error for a name that is neither empty nor a node's.
func (s *Snapshot) CheckNode(name string) error {
	if name == "" || s.member(name) != nil || slices.ContainsFunc(s.Nodes, func(n *corev1.Node) bool { return n.Name == name }) {
		return nil
	}
	return fmt.Errorf("there is no node %q: `kubectl get nodes` lists them", name)
}
