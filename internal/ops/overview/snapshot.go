// Package overview explains a cluster's load balancing from the API alone. A Reader takes a snapshot, and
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

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"

	"purelb/allocator"
	"purelb/crds/bgpv1"
	"purelb/crds/purelbv2"
	"purelb/election"
	"purelb/internal/base"
	"purelb/internal/kube"
	"purelb/internal/model"
	"purelb/internal/model/marks"
	"purelb/internal/placement"
)

// Finding is one thing that is wrong.
type Finding struct {
	// Code is stable, for scripts.
	Code string `json:"code"`
	base.Problem
}

func finding(code, fix, format string, args ...any) Finding {
	return Finding{code, base.Problemf(fix, format, args...)}
}

// Snapshot is the cluster at one moment.
type Snapshot struct {
	*Install
	Config *model.Config
	Nodes  []*corev1.Node
	// Leases are the live ones.
	Leases []election.Lease
	// Endpoints are by the Key of their Service.
	Endpoints map[string][]base.Endpoint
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
	Age   time.Duration
	alive bool
}

// Live reports whether the Lease is current.
func (m Member) Live() bool { return m.alive }

// FindNamespace returns the install namespace: given, unless a controller has only ever run elsewhere.
func FindNamespace(ctx context.Context, client *kube.Client, given string) string {
	leases, _ := kube.Leases.In(client, "").Where("metadata.name=" + kube.LeaderLease).List(ctx) // Without the right to look, given stands.
	if len(leases) == 0 || slices.ContainsFunc(leases, func(l *coordinationv1.Lease) bool { return l.Namespace == given }) {
		return given
	}
	return leases[0].Namespace
}

// Install reads the Leases.
func (r *Reader) Install(ctx context.Context) (*Install, error) {
	now, err := serverTime(ctx, r.Client)
	if err != nil && r.Follow { // A watch would go on showing what it last saw.
		return nil, err
	}
	in := &Install{Namespace: r.Namespace, Now: now, Options: model.Options{ServeClassless: true}}
	if err := fill(ctx, r, kube.Leases.In(r.Client, r.Namespace), &in.leases)(); err != nil {
		return nil, err
	}
	for _, obj := range in.leases {
		process, ours := marks.ReadProcess[model.Options](obj)
		if obj.Name == kube.LeaderLease {
			in.readController(obj, process, ours)
		} else if lease, err := marks.DecodeLease(obj); err == nil {
			in.Members = append(in.Members, Member{lease, marks.ReadNodeNotes(obj), process.Release, marks.LeaseAge(now, obj), marks.FoundHeartbeat(now, obj).Alive(now)})
		}
	}
	in.Options.Namespace = r.Namespace
	return in, nil
}

// UselessPools returns a Problem for each pool whose addresses all belong to the nodes or to what they depend on.
func (in *Install) UselessPools(cfg *model.Config, nodes []*corev1.Node) []model.Problem {
	return allocator.UselessPools(in.Now, cfg, allocator.Cluster{Nodes: nodes, Leases: in.leases})
}

func (in *Install) readController(lease *coordinationv1.Lease, process marks.Process[model.Options], ours bool) {
	if ours {
		in.Options = process.Options
	}
	if marks.FoundHeartbeat(in.Now, lease).Alive(in.Now) {
		in.Controller.Leader, _, _ = strings.Cut(ptr.Deref(lease.Spec.HolderIdentity, ""), "_")
		in.Controller.Version = process.Release
	}
}

// serverTime reads the API server's clock from the Date of a reply. With an error it returns this machine's time.
func serverTime(ctx context.Context, client *kube.Client) (time.Time, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, client.REST().Get().AbsPath("/version").URL().String(), nil)
	if err != nil {
		return time.Now(), err
	}
	resp, err := client.REST().Client.Do(req)
	if err != nil {
		return time.Now(), err
	}
	defer resp.Body.Close()
	if now, err := http.ParseTime(resp.Header.Get("Date")); err == nil {
		return now, nil
	}
	return time.Now(), nil
}

func (s *Snapshot) index(endpoints []*discoveryv1.EndpointSlice) {
	s.Endpoints, s.table = map[string][]base.Endpoint{}, placement.New("", s.Config)
	s.table.Endpoints = func(service string) ([]base.Endpoint, bool) { return s.Endpoints[service], true }
	for _, slice := range endpoints {
		key := kube.ServiceOf(slice)
		s.Endpoints[key] = append(s.Endpoints[key], kube.UsableEndpoints(slice)...)
	}
	for _, m := range s.Members {
		if m.Live() {
			s.Leases = append(s.Leases, m.Lease)
			s.table.SetLease(m.Lease)
			s.table.SetCordon(m.Node, m.cordon(), m.Notes.Advertised)
			s.table.SetShadowed(m.Node, m.Notes.Shadowed)
			s.table.SetNotes(m.Node, marks.NodeNotes{ControlPlane: m.Notes.ControlPlane})
			s.table.SetNoProxy(m.Node, m.Notes.Proxy.Unfit())
		}
	}
	for _, node := range s.Nodes {
		s.table.SetNode(node.Name, node)
	}
	for _, svc := range s.services {
		s.table.SetService(kube.Key(svc), svc)
	}
	s.explained = allocator.Explain(s.Now, s.Config, s.services, allocator.Cluster{Nodes: s.Nodes, Endpoints: s.table.Endpoints, Leases: s.leases})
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
