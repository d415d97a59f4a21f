package model

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"purelb/bgp"
	"purelb/crds/bgpv1"
)

// BGP is the cluster's BGP configuration. ForNode makes one node's from it.
type BGP struct {
	// Object is the BGPConfiguration in force, and empty without one.
	Object corev1.ObjectReference
	// Stale is set when this is the object's last good version, in place of a bad one.
	Stale bool
	bgp.Global
	// Peers holds those of every dialect. Of two that a node selects for one
	// address, the later counts.
	Peers []BGPPeer

	RouterID RouterIDRule
	// NoOutbidding is set if the user has turned outbidding off.
	NoOutbidding bool
}

// SetsMED reports whether an export policy sets a MED. One node's MED counts against every other's, so
// outbidding must then stay out of the whole cluster.
func (b *BGP) SetsMED() bool {
	return b.Policy.Out.SetsMED() || slices.ContainsFunc(b.Peers, func(p BGPPeer) bool { return p.Policy.Out.SetsMED() })
}

// BGPPeer is a session, and the nodes that have it.
type BGPPeer struct {
	bgp.Session
	// Object and Field say where the peer is written.
	Object corev1.ObjectReference
	Field  string
	Nodes  Selectors
	// Secret, if set, holds the password.
	Secret SecretKey
	// RouterID is used if no BGPConfiguration sets one. A node has one for all its sessions.
	RouterID netip.Addr

	// EditedPassword is the password in a bad edit, for a last good version whose own is hidden.
	EditedPassword string
	// Group, if set, must select a node too.
	Group     labels.Selector
	GroupName string
}

// SecretKey names one value in a Secret.
type SecretKey struct{ Namespace, Name, Key string }

// Reasons for the problems of a BGP configuration, which are also the reasons of their Events.
const (
	ReasonPeerGroupMissing = "PeerGroupMissing"
	ReasonRouterIDFailed   = "RouterIDResolutionFailed"
	ReasonRouterIDShared   = "RouterIDShared"
	ReasonPasswordUnusable = "PasswordUnusable"
)

// HiddenPassword stands for a clear password in status.lastGoodSpec.
const HiddenPassword = "(hidden)"

// HidePasswords returns a copy of spec that is fit for status.lastGoodSpec.
func HidePasswords(spec *bgpv1.BGPConfigurationSpec) *bgpv1.BGPConfigurationSpec {
	if spec == nil {
		return nil
	}
	hide := func(c *bgpv1.PeerConfig) {
		if c.AuthPassword != "" {
			c.AuthPassword = HiddenPassword
		}
	}
	out := *spec
	out.Neighbors, out.PeerGroups = slices.Clone(spec.Neighbors), slices.Clone(spec.PeerGroups)
	for i := range out.Neighbors {
		hide(&out.Neighbors[i].Config.PeerConfig)
	}
	for i := range out.PeerGroups {
		hide(&out.PeerGroups[i].Config.PeerConfig)
	}
	return &out
}

// MaxPassword is the kernel's limit on a TCP MD5 key, in bytes.
const MaxPassword = 80
