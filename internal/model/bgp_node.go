package model

import (
	"cmp"
	"encoding/binary"
	"hash/fnv"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"purelb/bgp"
	"purelb/internal/base"
	"purelb/internal/base/safetext"
)

// NodeBGP is the part of the BGP configuration that applies to one node.
type NodeBGP struct {
	Peers []BGPPeer
	// RouterID is invalid if there are no peers, or a Problem says why.
	RouterID       netip.Addr
	RouterIDSource string
	// Problems holds what is wrong on this node only.
	Problems []Problem

	global bgp.Global
}

// ForNode selects a node's peers and works out its router ID.
func (b *BGP) ForNode(node *corev1.Node) NodeBGP {
	n := NodeBGP{global: b.Global}
	var preferred netip.Addr
	for _, p := range b.Peers {
		if !p.Nodes.Match(node.Labels) {
			continue
		}
		if p.Group != nil && !p.Group.Matches(labels.Set(node.Labels)) {
			// Without a selector of its own, a member just follows its group.
			if len(p.Nodes) > 0 {
				n.warn(p, ReasonPeerGroupMissing, "make the two node selectors agree",
					"peer group %s does not select node %s, so the peer is left out there", safetext.Quote(p.GroupName), node.Name)
			}
			continue
		}
		if i := slices.IndexFunc(n.Peers, func(q BGPPeer) bool { return q.Peer() == p.Peer() }); i >= 0 {
			n.warn(n.Peers[i], ReasonConflict, "remove one, or give them disjoint node selectors",
				"on node %s, peer %s is replaced by %s of %s", node.Name, safetext.Quote(p.Peer()), p.Field, Describe(p.Object))
			n.Peers = slices.Delete(n.Peers, i, i+1)
		}
		n.Peers, preferred = append(n.Peers, p), cmp.Or(preferred, p.RouterID)
	}
	if len(n.Peers) == 0 {
		return n
	}
	id, source, err := b.RouterID.resolve(node, preferred)
	if err != nil {
		n.Problems = append(n.Problems, NewProblem(b.Object, ReasonRouterIDFailed, "spec.global.routerID", err))
		return n
	}
	n.RouterID, n.RouterIDSource = id, source
	for _, p := range n.Peers {
		if p.RouterID.IsValid() && p.RouterID != id {
			n.warn(p, ReasonNoEffect, "give all peers the same one", "router ID %s has no effect: node %s uses %s for all its sessions", p.RouterID, node.Name, id)
		}
	}
	return n
}

// Takes reports whether a route is meant for this peer, and its session carries the route's family.
func (p *BGPPeer) Takes(r Route) bool {
	return p.Carries(bgp.FamilyOf(r.Prefix.Addr())) && (len(r.Peers) == 0 || slices.Contains(r.Peers, p.Name))
}

func (n *NodeBGP) warn(p BGPPeer, reason, fix, format string, args ...any) {
	n.Problems = append(n.Problems, Warningf(p.Object, reason, p.Field, fix, format, args...))
}

// Speaker looks up the passwords, and returns the node's configuration, or nil
// if it has no session, with all of the node's problems. What cannot be worked
// out stays as it is in previous; a new session without its password is Blocked.
func (n NodeBGP) Speaker(password func(SecretKey) (string, error), previous *bgp.Config) (*bgp.Config, []Problem) {
	problems := slices.Clone(n.Problems)
	s := &bgp.Config{Global: n.global, RouterID: n.RouterID, RouterIDSource: n.RouterIDSource}
	if !s.RouterID.IsValid() && previous != nil {
		s.RouterID, s.RouterIDSource = previous.RouterID, previous.RouterIDSource
	}
	for _, p := range n.Peers {
		session := p.Session
		var err error
		old := previous.Session(p.Peer())
		session.Password, err = p.password(password, old)
		if err != nil {
			problems = append(problems, NewProblem(p.Object, ReasonPasswordUnusable, p.Field, err))
			session.Blocked = err.Error()
			if old != nil && old.Password != "" {
				session.Password, session.Blocked = old.Password, ""
			}
		}
		s.Sessions = append(s.Sessions, session)
	}
	if len(s.Sessions) == 0 || !s.RouterID.IsValid() {
		return nil, problems
	}
	return s, problems
}

func (p *BGPPeer) password(lookup func(SecretKey) (string, error), running *bgp.Session) (string, error) {
	if p.Password == HiddenPassword {
		// The bad edit may have changed the password too, so the one in use comes first.
		if running != nil && running.Password != "" {
			return running.Password, nil
		} else if p.EditedPassword != "" {
			return p.EditedPassword, nil
		}
		return "", base.Errorf("correct the object's errors", "the password of the last good version is not known here")
	}
	if p.Secret.Name == "" {
		return p.Password, nil
	}
	secret := "Secret " + p.Secret.Namespace + "/" + p.Secret.Name
	value, err := lookup(p.Secret)
	switch {
	case err != nil:
		return "", base.Errorf("create it, and let the agent list and watch it", "%s %v", secret, err)
	case value == "":
		return "", base.Errorf("put the password there", "%s has no value under the key %s", secret, safetext.Quote(p.Secret.Key))
	case len(value) > MaxPassword:
		return "", base.Errorf("shorten it on both sides", "the password in %s has %d bytes, and TCP MD5 allows %d", secret, len(value), MaxPassword)
	}
	return value, nil
}

// RouterIDRule says where a node's router ID comes from. It has at most one of Explicit, AddressType and
// Annotation. Pool serves a node that has no IPv4 address.
type RouterIDRule struct {
	Explicit    netip.Addr
	AddressType corev1.NodeAddressType
	Annotation  string
	Pool        netip.Prefix
}

// ParseRouterID returns an invalid address unless text is an IPv4 address other than 0.0.0.0.
func ParseRouterID(text string) netip.Addr {
	if id, _ := base.ParseAddr(text); id.Is4() && !id.IsUnspecified() {
		return id
	}
	return netip.Addr{}
}

// resolve returns a node's router ID and where it came from. preferred, if
// valid, is used when the rule leaves the choice open.
func (rule RouterIDRule) resolve(node *corev1.Node, preferred netip.Addr) (id netip.Addr, source string, err error) {
	switch {
	case rule.Explicit.IsValid():
		return rule.Explicit, "explicit", nil
	case rule.Annotation != "":
		text := node.Annotations[rule.Annotation]
		id = ParseRouterID(text)
		if !id.IsValid() {
			err = base.Errorf("set it to an IPv4 address", "annotation %s of node %s is %s", safetext.Quote(rule.Annotation), node.Name, safetext.Quote(text))
		}
		return id, "template", err
	case rule.AddressType != "":
		id = nodeIPv4(node, rule.AddressType)
		if !id.IsValid() {
			err = base.Errorf("give the Node one, or leave routerID out", "node %s has no IPv4 %s", node.Name, rule.AddressType)
		}
		return id, "template", err
	case preferred.IsValid():
		return preferred, "explicit", nil
	}
	id = nodeIPv4(node, corev1.NodeInternalIP)
	if id.IsValid() {
		return id, "node-ipv4", nil
	}
	hash := fnv.New32a()
	hash.Write([]byte(node.Name))
	size := uint64(1) << (32 - rule.Pool.Bits())
	n := binary.BigEndian.Uint32(rule.Pool.Addr().AsSlice()) + 1 + uint32(uint64(hash.Sum32())%(size-2))
	return netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, n))), "hash-from-node-name", nil
}

func nodeIPv4(node *corev1.Node, kind corev1.NodeAddressType) netip.Addr {
	return base.Find(NodeAddresses(node, kind), func(addr netip.Addr) bool { return addr.Is4() && addr.IsGlobalUnicast() })
}

// SharedRouterID returns a warning if two of the nodes that have a peer have one router ID, or else nil.
func (b *BGP) SharedRouterID(nodes []*corev1.Node) *Problem {
	first := map[netip.Addr]string{}
	for _, node := range slices.SortedFunc(slices.Values(nodes), func(a, b *corev1.Node) int { return strings.Compare(a.Name, b.Name) }) {
		n := b.ForNode(node)
		if other, taken := first[n.RouterID]; taken && n.RouterID.IsValid() {
			return new(Warningf(cmp.Or(b.Object, n.Peers[0].Object), ReasonRouterIDShared, "", "leave routerID out, or make it ${NODE_IP} or ${node.annotations['KEY']}",
				"nodes %s and %s both have router ID %s, so a router may refuse one of them or drop its routes", other, node.Name, n.RouterID))
		}
		first[n.RouterID] = node.Name
	}
	return nil
}
