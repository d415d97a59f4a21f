package overview

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"purelb/allocator"
	"purelb/election"
	"purelb/internal/base"
	"purelb/internal/kube"
	"purelb/internal/model"
	"purelb/internal/model/marks"
)

// Install is what the Leases of the install namespace say.
type Install struct {
	Namespace string
	// Now is the API server's time.
	Now time.Time
	// Options are those that the controller runs with.
	Options    model.Options
	Controller Controller
	Members    []*Member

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
	// Age is the time since the last renewal.
	Age time.Duration
	// Live is false once the Lease has expired.
	Live bool
}

// FindNamespace returns the install namespace: given, unless a controller has only ever run elsewhere.
func FindNamespace(ctx context.Context, client *kube.Client, given string) string {
	leases, _ := kube.Leases.In(client, "").Where("metadata.name=" + kube.LeaderLease).List(ctx) // A user who may not list them gets given.
	if len(leases) == 0 || slices.ContainsFunc(leases, func(l *coordinationv1.Lease) bool { return l.Namespace == given }) {
		return given
	}
	return leases[0].Namespace
}

// Install reads the Leases.
func (r *Reader) Install(ctx context.Context) (*Install, error) {
	now, err := serverTime(ctx, r.Client)
	if err != nil {
		return nil, err
	}
	in := &Install{Namespace: r.Namespace, Now: now, Options: model.Options{ServeClassless: true}}
	if err := listInto(ctx, r, kube.Leases.In(r.Client, r.Namespace), &in.leases)(); err != nil {
		return nil, err
	}
	for _, lease := range in.leases {
		if lease.Name == kube.LeaderLease {
			in.readController(lease)
		} else if m, err := decodeMember(now, lease); err == nil {
			in.Members = append(in.Members, m)
		}
	}
	in.Options.Namespace = r.Namespace
	return in, nil
}

func (in *Install) readController(lease *coordinationv1.Lease) {
	process, ours := marks.ReadProcess[model.Options](lease)
	if ours {
		in.Options = process.Options
	}
	if marks.FoundHeartbeat(in.Now, lease).Alive(in.Now) {
		in.Controller.Leader, _, _ = strings.Cut(ptr.Deref(lease.Spec.HolderIdentity, ""), "_")
		in.Controller.Version = process.Release
	}
}

// ReadMember reads the Lease of one node.
func ReadMember(ctx context.Context, client *kube.Client, namespace, node string) (*Member, error) {
	lease, err := kube.Leases.In(client, namespace).Get(ctx, marks.LeasePrefix+node)
	if err != nil {
		return nil, err
	}
	now, err := serverTime(ctx, client)
	if err != nil {
		return nil, err
	}
	return decodeMember(now, lease)
}

func decodeMember(now time.Time, obj *coordinationv1.Lease) (*Member, error) {
	lease, err := marks.DecodeLease(obj)
	process, _ := marks.ReadProcess[model.Options](obj) // PureLB's agent names no release.
	return &Member{lease, marks.ReadNodeNotes(obj), process.Release, marks.LeaseAge(now, obj), marks.FoundHeartbeat(now, obj).Alive(now)}, err
}

// Member returns the node of that name, or nil if it has no Lease.
func (in *Install) Member(node string) *Member {
	return base.Find(in.Members, func(m *Member) bool { return m.Node == node })
}

// HasAgent reports whether a node has a live Lease.
func (in *Install) HasAgent(node string) bool {
	m := in.Member(node)
	return m != nil && m.Live
}

// cordon ignores the notes on a Lease that PureLB's agent has taken over: they are left from ours.
func (m *Member) cordon() marks.Cordon {
	if m.Plain {
		return ""
	}
	return m.Notes.Cordon
}

// UselessPools returns a Problem for each pool whose addresses all belong to the nodes or to what they depend on.
func (in *Install) UselessPools(cfg *model.Config, nodes []*corev1.Node) []model.Problem {
	return allocator.UselessPools(in.Now, cfg, allocator.Cluster{Nodes: nodes, Leases: in.leases})
}

// serverTime reads the API server's clock from the Date of a reply. This machine's clock may be far from the cluster's,
// so it stands in only where a proxy removes the header.
func serverTime(ctx context.Context, client *kube.Client) (time.Time, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	req, _ := http.NewRequestWithContext(ctx, http.MethodGet, client.REST().Get().AbsPath("/version").URL().String(), nil) // The client has parsed the URL.
	resp, err := client.REST().Client.Do(req)
	if err != nil {
		return time.Time{}, err
	}
	defer resp.Body.Close()
	if now, err := http.ParseTime(resp.Header.Get("Date")); err == nil {
		return now, nil
	}
	return time.Now(), nil
}
