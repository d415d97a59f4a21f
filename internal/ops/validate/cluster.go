package validate

import (
	"fmt"
	"net/netip"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/base"
	"purelb/internal/model"
)

// Level is the outcome of a Check.
type Level string

// The levels.
const (
	Pass Level = "PASS"
	Warn Level = "WARN"
	Fail Level = "FAIL"
)

// Check is one finding about a cluster.
type Check struct {
	Level  Level  `json:"level"`
	Object string `json:"object,omitempty"`
	base.Problem
}

// Cluster is what the checks of a live cluster look at.
type Cluster struct {
	Config *model.Config
	Nodes  []*corev1.Node
	// Subnets are those in the agents' Leases.
	Subnets []netip.Prefix
	// UselessPools has the pools whose addresses are all someone else's.
	UselessPools []model.Problem
	// OwnRouting says that another daemon, such as BIRD or FRR, advertises the remote addresses.
	OwnRouting bool
}

type checks []Check

func (c *checks) add(level Level, object corev1.ObjectReference, field, message, fix string) {
	check := Check{Level: level, Problem: base.Problem{Field: field, Message: message, Fix: fix}}
	if object.Name != "" {
		check.Object = model.Describe(object)
	}
	if !slices.Contains(*c, check) {
		*c = append(*c, check)
	}
}

func (c *checks) problems(problems []model.Problem) {
	for _, p := range problems {
		level := Fail
		if p.Warning {
			level = Warn
		}
		c.add(level, p.Object, p.Field, p.Message, p.Fix)
	}
}

// Checks returns the controller's own findings, and those that need the nodes.
func (c Cluster) Checks() []Check {
	var found checks
	var none corev1.ObjectReference
	found.problems(c.Config.Problems)
	found.problems(c.UselessPools)
	if len(c.Config.Pools) == 0 {
		found.add(Warn, none, "", "no pool is in force, so no Service gets an address", "create a ServiceGroup named default")
	}
	for _, pool := range c.Config.Pools {
		c.checkPool(&found, pool)
	}
	if len(c.Config.Objects.LBNodeAgents) == 0 {
		found.add(Warn, none, "", "there is no LBNodeAgent, so the agents use their defaults", "create one named default in "+c.Config.Options.Namespace)
	}
	for _, node := range c.Nodes {
		if agent := c.Config.AgentFor(node.Labels); agent.Object.Name != "" && !agent.Stale {
			found.add(Pass, agent.Object, "", "it is valid and selects a node", "")
		}
		found.problems(c.Config.BGP.ForNode(node).Problems)
	}
	for _, peer := range c.Config.BGP.Peers {
		selects := func(node *corev1.Node) bool { return peer.Nodes.Match(node.Labels) }
		if slices.ContainsFunc(c.Nodes, selects) {
			found.add(Pass, peer.Object, peer.Field, "peer "+peer.Peer()+" selects a node", "")
		} else {
			found.add(Fail, peer.Object, peer.Field, "the node selector of peer "+peer.Peer()+" matches no node", "correct the selector, or label the nodes")
		}
	}
	return found
}

func (c Cluster) checkPool(found *checks, pool *model.Pool) {
	if !pool.Stale {
		found.add(Pass, pool.Object, "", "it is valid and overlaps no other pool", "")
	}
	if len(pool.Routes) > 0 && pool.NetBox == nil && !c.OwnRouting {
		c.checkRouted(found, pool)
	}
	needsSubnet := slices.ContainsFunc(pool.Local, func(rule model.LocalRule) bool { return !rule.AnySubnet })
	if pool.BySubnet || !needsSubnet {
		return
	}
	for _, r := range pool.Ranges {
		switch {
		case len(c.Subnets) == 0:
			found.add(Warn, pool.Object, r.Field, fmt.Sprintf("no node covers %s, because no agent has reported a subnet", r), "start the agents, or name their namespace with --namespace")
		case slices.ContainsFunc(c.Subnets, func(s netip.Prefix) bool { return s.Contains(r.First) && s.Contains(r.Last) }):
			found.add(Pass, pool.Object, r.Field, fmt.Sprintf("a node's subnet covers %s", r), "")
		case r.Interface != "":
			found.add(Warn, pool.Object, r.Field, fmt.Sprintf("no node serves %s on %s yet", r, r.Interface), "if the pool is applied, check the name and the cable with `purelb doctor` on a node")
		default:
			found.add(Warn, pool.Object, r.Field, fmt.Sprintf("no node's subnet covers %s", r), "correct the range, name its interface, or make the pool remote")
		}
	}
}

func (c Cluster) checkRouted(found *checks, pool *model.Pool) {
	bgp := c.Config.BGP
	switch {
	case bgp.Object.Name == "" && len(bgp.Peers) == 0:
		found.add(Fail, pool.Object, "", "its addresses are routed, but no BGPConfiguration is in force", "create one, or pass --own-routing if BIRD or FRR advertises them")
	case len(bgp.Peers) == 0:
		found.add(Warn, bgp.Object, "spec.neighbors", "there are routed addresses, but no peer to advertise them to", "add a neighbour")
	case bgp.ImportRemote || !pool.BySubnet:
		found.add(Pass, pool.Object, "", "its addresses are advertised by BGP", "")
	case len(bgp.Import) == 0:
		found.add(Warn, bgp.Object, "spec.netlinkImport", "import is off, so remote addresses are not advertised", "set enabled to true")
	default:
		for _, node := range c.Nodes {
			dummy := c.Config.AgentFor(node.Labels).DummyInterface
			if slices.ContainsFunc(bgp.Import, func(glob string) bool { ok, _ := path.Match(glob, dummy); return ok }) {
				found.add(Pass, bgp.Object, "spec.netlinkImport.interfaceList", "it has the dummy interface "+dummy, "")
			} else {
				found.add(Fail, bgp.Object, "spec.netlinkImport.interfaceList", "it lacks the dummy interface "+dummy+", so remote addresses are not advertised", "add "+dummy)
			}
		}
	}
}
