package model

import (
	"cmp"
	"net/netip"
	"slices"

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
