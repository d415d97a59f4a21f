package placement

import (
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"purelb/announcer"
	"purelb/dhcp"
	"purelb/internal/base"
	"purelb/internal/model"
)

// Settings are what the configuration asks of one node.
type Settings struct {
	*model.Agent
	pools []*model.Pool
	// Routers are the addresses of the node's BGP peers.
	Routers []netip.Addr
	// ControlPlane has the API server's floating addresses, whose links are used too.
	ControlPlane []netip.Addr
	// Named has the ranges that name a link.
	Named  []model.NamedRange
	labels map[string]string
	// listed holds the addresses in the Node's status.
	listed []netip.Addr
}

// SettingsFor returns the settings of a node, which may be nil.
func SettingsFor(cfg *model.Config, node *corev1.Node) Settings {
	if node == nil {
		node = &corev1.Node{}
	}
	s := Settings{Agent: cfg.AgentFor(node.Labels), pools: cfg.Pools, labels: node.Labels, listed: model.NodeAddresses(node)}
	s.Named = cfg.NamedRanges(node.Labels)
	peers := cfg.BGP.ForNode(node).Peers
	s.Routers = base.Map(peers, func(p model.BGPPeer) netip.Addr { return p.Address })
	runsCalico := slices.ContainsFunc(slices.Collect(maps.Keys(node.Annotations)), func(key string) bool { return strings.HasPrefix(key, calicoPrefix) })
	// Without peers of ours, a routing daemon of the site's may import the interface by its name.
	if runsCalico && len(peers) > 0 && s.DummyInterface == model.DefaultAgent().DummyInterface {
		s.Agent = new(*s.Agent)
		s.DummyInterface = DummyBesideCalico
	}
	return s
}

// DummyBesideCalico stands in for the default dummy interface on a node that runs Calico. By default Calico
// takes the first address of the newest link for the node's own, but skips names that start with "dummy".
const DummyBesideCalico = "dummy-kube-lb0"

const calicoPrefix = "projectcalico.org/"

// NoLinks is a pattern that selects no link.
var NoLinks = regexp.MustCompile(`^$`)

// Links are a node's links, and those among them that may carry local addresses.
type Links struct {
	All announcer.Links
	// Usable has the most preferred link first.
	Usable []Link
	// Own holds the node's own addresses, on any link that has neighbours.
	Own []netip.Addr
	// Replies has the routes that ranges which name a link need.
	Replies []announcer.ReplyRoute
	// Problems says why some of those ranges are not served.
	Problems []base.Problem
}

// Link may carry local addresses.
type Link struct {
	*announcer.Link
	// Own holds the node's own address in each subnet of the link.
	Own []netip.Prefix
	// Chosen is set if the node's settings select the link. If not, a pool does.
	Chosen bool
	// Reserved is set if only the API server's floating address asks for the link. No other address may use it.
	Reserved bool
	// Named is set if a range names the link. Bare has the subnets of those ranges in which the node
	// has no address, and Gateway is the gateway of one of them.
	Named   bool
	Bare    []netip.Prefix
	Gateway netip.Addr
}

// Contains reports whether one of the link's subnets has addr.
func (l Link) Contains(addr netip.Addr) bool {
	has := func(p netip.Prefix) bool { return p.Contains(addr) }
	return slices.ContainsFunc(l.Own, has) || slices.ContainsFunc(l.Bare, has)
}

// Find returns the usable link with that index.
func (ls Links) Find(index int) (Link, bool) {
	found := base.Find(ls.Usable, func(l Link) bool { return l.Index == index })
	return found, found.Link != nil
}

// Reach reports whether a usable link's subnet has addr.
func (ls Links) Reach(addr netip.Addr) bool {
	return slices.ContainsFunc(ls.Usable, func(l Link) bool { return l.Contains(addr) })
}

// HaveFamilyOf reports whether the node has an address of the same family as addr.
func (ls Links) HaveFamilyOf(addr netip.Addr) bool {
	return slices.ContainsFunc(ls.Own, func(own netip.Addr) bool { return own.Is4() == addr.Is4() })
}

// Has reports whether any link has an address that is not one of ours.
func (ls Links) Has(addr netip.Addr) bool {
	return slices.ContainsFunc(ls.All, func(l announcer.Link) bool {
		return slices.ContainsFunc(l.Addresses, func(x announcer.Address) bool { return !x.Ours && x.Prefix.Addr() == addr })
	})
}

// InUse returns the usable links in the announcer's terms.
func (ls Links) InUse() announcer.Links {
	return base.Map(ls.Usable, func(l Link) announcer.Link {
		link := *l.Link
		link.RoutesReplies = slices.ContainsFunc(ls.Replies, func(r announcer.ReplyRoute) bool {
			return r.Link == l.Index && r.Subnet.Addr().Is4() && !r.Guessed
		})
		return link
	})
}

// SameUsable reports whether the same links are usable, with the same addresses.
func (ls Links) SameUsable(other Links) bool {
	return slices.EqualFunc(ls.Usable, other.Usable, func(x, y Link) bool {
		return x.Index == y.Index && x.Name == y.Name && x.Chosen == y.Chosen && x.Reserved == y.Reserved &&
			slices.Equal(x.Own, y.Own) && slices.Equal(x.Bare, y.Bare)
	})
}

// Links picks the usable links: those that the node's settings select, then those that pools ask for,
// and then those of the API server's addresses. wasDefault holds the links that count as having the
// default route although they have lost it.
func (s Settings) Links(all announcer.Links, wasDefault map[int]bool) Links {
	choice := announcer.Choice{Pattern: s.LocalInterface, Names: slices.Clone(s.Interfaces), NodeAddresses: s.listed}
	for _, l := range all {
		if s.LocalInterface == nil && wasDefault[l.Index] {
			choice.Names = append(choice.Names, l.Name)
		}
	}
	chosen, out := all.Choose(choice), Links{All: all}
	forServices := slices.Concat(chosen, all.Choose(announcer.Choice{Pattern: NoLinks, Names: s.poolLinks(all)}))
	var forControlPlane announcer.Links
	if len(s.ControlPlane) > 0 {
		reaches := func(subnet netip.Prefix) bool { return slices.ContainsFunc(s.ControlPlane, subnet.Contains) }
		forControlPlane = all.Choose(announcer.Choice{Pattern: NoLinks, Names: s.linksWith(all, reaches)})
	}
	for i, l := range slices.Concat(forServices, forControlPlane) {
		if _, listed := out.Find(l.Index); !listed && l.Name != s.DummyInterface {
			out.Usable = append(out.Usable, Link{Link: &l, Own: s.ownOn(&l), Chosen: i < len(chosen), Reserved: i >= len(forServices)})
		}
	}
	for _, l := range all {
		if _, usable := out.Find(l.Index); usable || l.Neighbours && l.External() {
			for _, own := range s.ownOn(&l) {
				out.Own = append(out.Own, own.Addr())
			}
		}
	}
	s.addNamedRanges(&out)
	return out
}

// linksWith names the external links on which one of the node's subnets is wanted.
func (s Settings) linksWith(all announcer.Links, wanted func(netip.Prefix) bool) (names []string) {
	for _, l := range all {
		if l.External() && slices.ContainsFunc(s.ownOn(&l), wanted) {
			names = append(names, l.Name)
		}
	}
	return names
}

// poolLinks names the links that pools ask for, whatever the node's settings.
func (s Settings) poolLinks(all announcer.Links) (names []string) {
	for _, r := range s.Named {
		names = append(names, r.Interfaces...)
	}
	for _, pool := range s.pools {
		hasPoolAddresses := func(subnet netip.Prefix) bool {
			return slices.ContainsFunc(pool.Ranges, func(r model.Range) bool { return subnet.Contains(r.First) || r.Contains(subnet.Addr()) })
		}
		for _, rule := range pool.Local {
			if !rule.Nodes.Match(s.labels) {
				continue
			}
			names = append(names, rule.Interfaces...)
			if rule.AnySubnet && len(rule.Interfaces) == 0 {
				names = append(names, s.linksWith(all, hasPoolAddresses)...)
			}
		}
	}
	return names
}

// ownOn returns the node's own address in each subnet of a link. An address that the Node lists
// is preferred, unless it is deprecated: kubelet may have listed a service address of PureLB's.
func (s Settings) ownOn(l *announcer.Link) []netip.Prefix {
	own := l.Own(func(netip.Addr) bool { return false })
	for _, x := range l.Addresses {
		if x.Ours || x.Deprecated || x.Failed || !slices.Contains(s.listed, x.Prefix.Addr()) {
			continue
		}
		if i := slices.IndexFunc(own, func(p netip.Prefix) bool { return p.Masked() == x.Prefix.Masked() }); i >= 0 {
			own[i] = x.Prefix
		}
	}
	return own
}

// KernelOptions puts the model's options for addresses in the kernel's terms.
func KernelOptions(o model.AddressOptions) announcer.Options {
	return announcer.Options{Valid: o.Valid, Preferred: o.Preferred, NoPrefixRoute: o.NoPrefixRoute, Deprecated: o.Valid > 0 && o.Preferred == 0}
}

// ForDHCP returns the link on which this node asks for a lease: the one that the record names, else the one in
// the subnet of its address, else the one with the default route, else the first.
func (ls Links) ForDHCP(r dhcp.Record) (dhcp.Link, error) {
	var found *Link
	for _, l := range ls.Usable {
		fits := !l.Reserved && slices.ContainsFunc(l.Own, func(p netip.Prefix) bool { return p.Addr().Is4() }) &&
			(r.Interface == "" || r.Interface == l.Name) && (!r.Bound() || l.Contains(r.Lease.Addr))
		if fits && (found == nil || l.Default && !found.Default) {
			found = &l
		}
	}
	if found == nil {
		return dhcp.Link{}, fmt.Errorf("the node has no IPv4 address on %s: give it one, or correct spec.dhcp.interface", (&model.DHCP{Interface: r.Interface}).Link())
	}
	return dhcp.Link{Index: found.Index, Name: found.Name, MAC: found.MAC, Own: found.Own}, nil
}
