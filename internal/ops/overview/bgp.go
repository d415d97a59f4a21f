package overview

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/crds/bgpv1"
	"purelb/internal/base"
	"purelb/internal/kube"
)

// stateUnknown is the state of a session whose node has stopped reporting.
const stateUnknown = "Unknown"

// Sessions lists every node's BGP sessions.
type Sessions struct {
	Sessions []Session `json:"sessions"`
	Problems []Finding `json:"problems"`
	// NoOutbidding says why the router would go on using a node that has died, with each reason once.
	NoOutbidding []string `json:"noOutbidding,omitempty"`
}

// Session is one peer of one node.
type Session struct {
	Node     string `json:"node"`
	RouterID string `json:"routerID"`
	bgpv1.NeighborStatus
}

// Up reports whether the session is established.
func (x Session) Up() bool { return x.State == bgpv1.StateEstablished }

// problem returns false if the session is up, or was shut down on purpose.
func (x Session) problem() (Finding, bool) {
	if x.State == stateUnknown {
		return finding("NoAgent", "start the agent there", "%s has stopped reporting on its BGP session with %s", x.Node, x.Address), true
	}
	if x.Up() && x.BFD != nil && x.BFD.State != bgpv1.BFDUp {
		return finding("BFDDown", "turn BFD on at the router too, single-hop or multihop alike on both sides, and check that its UDP port is open",
			"the BFD session from %s to %s is %s: %s", x.Node, x.Address, x.BFD.State, x.BFD.LastError), true
	}
	return finding("BGPSessionDown", "compare the address, ASN and password on both sides, and check that TCP port 179 is open",
		"the BGP session from %s to %s is %s: %s", x.Node, x.Address, x.State, cmp.Or(x.LastError, "no answer yet")), !x.Up() && !x.AdminDown
}

// bgpStatuses returns the status of one node, or of all if only is empty.
func (s *Snapshot) bgpStatuses(only string) []*bgpv1.BGPNodeStatus {
	return base.Filter(s.BGP, func(b *bgpv1.BGPNodeStatus) bool { return only == "" || only == b.Name })
}

// Sessions reports on the sessions of one node, or of all if only is empty.
func (s *Snapshot) Sessions(only string) Sessions {
	out := Sessions{Sessions: []Session{}, Problems: []Finding{}}
	for _, b := range s.bgpStatuses(only) {
		for _, n := range b.Status.Neighbors {
			x := Session{b.Name, b.Status.RouterID, n}
			if !s.HasAgent(b.Name) { // The status cannot tell that itself, since it is rewritten so seldom.
				x.State, x.SessionUpSince = stateUnknown, nil
			}
			out.Sessions = append(out.Sessions, x)
			if f, bad := x.problem(); bad {
				out.Problems = append(out.Problems, f)
			}
		}
		for _, c := range b.Status.Conditions {
			if c.Type == bgpv1.ConditionOutbidding && c.Status == metav1.ConditionFalse && !slices.Contains(out.NoOutbidding, c.Message) {
				out.NoOutbidding = append(out.NoOutbidding, c.Message)
			}
			if c.Type == "Configured" && c.Status == metav1.ConditionFalse {
				out.Problems = append(out.Problems, finding(c.Reason, "", "%s: %s", b.Name, c.Message))
			}
		}
	}
	if p := s.Config.BGP.SharedRouterID(s.Nodes); p != nil {
		out.Problems = append(out.Problems, finding(p.Reason, p.Fix, "%s", p.Message))
	}
	for _, node := range s.Nodes {
		if (only == "" || only == node.Name) && len(s.bgpStatuses(node.Name)) == 0 && s.Member(node.Name) != nil && len(s.Config.BGP.ForNode(node).Peers) > 0 {
			out.Problems = append(out.Problems, finding("NoBGPStatus", "read its agent's log, and check that global.nodeStatus.enabled is not false",
				"%s has BGP peers, but no BGPNodeStatus", node.Name))
		}
	}
	return out
}

// Uptime returns how long the session has been up, or 0.
func (x Session) Uptime(now time.Time) time.Duration {
	if x.SessionUpSince == nil || !x.Up() {
		return 0
	}
	return max(now.Sub(x.SessionUpSince.Time), time.Second).Truncate(time.Second)
}

// Dataplane follows routes from the interfaces to the peers, and from the peers to the kernel.
type Dataplane struct {
	Imported   []Imported   `json:"imported"`
	Advertised []Advertised `json:"advertised"`
	Received   []Received   `json:"received"`
	Problems   []Finding    `json:"problems"`
	// Truncated names the nodes that have more routes than their status lists.
	Truncated []string `json:"truncated,omitempty"`
}

// Imported is an address on an imported interface.
type Imported struct {
	Node string `json:"node"`
	bgpv1.ImportedAddress
}

// Advertised is a route of our own.
type Advertised struct {
	Node string `json:"node"`
	bgpv1.Route
	Services []string `json:"services"`
}

// Received is a route from a peer. Kernel is nil if no rule exports it.
type Received struct {
	Node string `json:"node"`
	bgpv1.Route
	Kernel *bgpv1.ExportedRoute `json:"kernel,omitempty"`
}

// Dataplane reports on the nodes and directions that are asked for. An empty node means all.
func (s *Snapshot) Dataplane(node string, imports, exports bool) Dataplane {
	d := Dataplane{Imported: []Imported{}, Advertised: []Advertised{}, Received: []Received{}, Problems: []Finding{}}
	for _, b := range s.bgpStatuses(node) {
		rib := cmp.Or(b.Status.RIB, &bgpv1.RIBStatus{})
		if !s.HasAgent(b.Name) {
			d.Problems = append(d.Problems, finding("NoAgent", "start the agent there", "the routes of %s are out of date: its Lease has expired", b.Name))
		}
		if rib.Truncated {
			d.Truncated = append(d.Truncated, b.Name)
		}
		if imports {
			s.addImports(&d, b.Name, rib, cmp.Or(b.Status.NetlinkImport, &bgpv1.ImportStatus{}))
		}
		if exports {
			d.addExports(b.Name, rib, cmp.Or(b.Status.NetlinkExport, &bgpv1.ExportStatus{}))
		}
	}
	return d
}

func (s *Snapshot) addImports(d *Dataplane, node string, rib *bgpv1.RIBStatus, status *bgpv1.ImportStatus) {
	for _, a := range status.ImportedAddresses {
		d.Imported = append(d.Imported, Imported{node, a})
		if !a.InRIB {
			d.Problems = append(d.Problems, finding("NotInRIB", "check the import policies, and the conditions of the node's BGPNodeStatus", "%s on %s has no route", a.Address, node))
		}
	}
	for _, r := range rib.LocalRoutes {
		route := Advertised{node, r, []string{}}
		prefix, _ := netip.ParsePrefix(r.Prefix) // An invalid one contains nothing.
		for _, addr := range base.Filter(s.Table.Addresses(), prefix.Contains) {
			for _, svc := range s.Table.Sharers(addr) {
				route.Services = append(route.Services, kube.Key(svc))
			}
		}
		slices.Sort(route.Services)
		d.Advertised = append(d.Advertised, route)
		if len(r.AdvertisedTo) == 0 && len(route.Services) > 0 {
			d.Problems = append(d.Problems, finding("NotAdvertised", "check the sessions, the export policies and the peers' afiSafis", "%s sends %s to no peer", node, r.Prefix))
		}
	}
}

func (d *Dataplane) addExports(node string, rib *bgpv1.RIBStatus, status *bgpv1.ExportStatus) {
	for _, r := range rib.ReceivedRoutes {
		route := Received{Node: node, Route: r}
		if i := slices.IndexFunc(status.ExportedRoutes, func(e bgpv1.ExportedRoute) bool { return e.Prefix == r.Prefix }); i >= 0 {
			route.Kernel = &status.ExportedRoutes[i]
		}
		d.Received = append(d.Received, route)
	}
	for _, e := range status.ExportedRoutes {
		if !e.Installed {
			d.Problems = append(d.Problems, finding("NotInstalled", "check the route's next hop and the netlinkExport rule", "%s is not in the kernel of %s: %s", e.Prefix, node, e.Reason))
		}
	}
}
