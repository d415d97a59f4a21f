package placement

import (
	"maps"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"purelb/announcer"
	"purelb/internal/base"
	"purelb/internal/base/safetext"
	"purelb/internal/model"
)

// CheckNodeName says why name is not this machine's Node, or returns nil if it may be. A Node whose
// status merely lags a change of address passes: only another Node that fits better counts against it.
func CheckNodeName(name, hostname string, nodes []*corev1.Node, links Links) *base.Problem {
	var named *corev1.Node
	var fitting string
	var names []string
	for _, node := range nodes {
		names = append(names, node.Name)
		if node.Name == name {
			named = node
		} else if slices.ContainsFunc(internalAddresses(node), func(addr netip.Addr) bool { return slices.Contains(links.Own, addr) }) {
			fitting = node.Name
		}
	}
	fix := "set --node-name or PURELB_NODE_NAME to "
	if fitting != "" {
		fix += fitting + ", the Node that has this machine's address"
	} else if len(names) > 10 {
		fix += "this machine's name in `kubectl get nodes`"
	} else {
		fix += "this machine's name, one of: " + strings.Join(names, ", ")
	}
	switch {
	case named == nil:
		return new(base.Problemf(fix, "there is no Node %q", name))
	case fitting == "" || strings.EqualFold(name, hostname) || slices.ContainsFunc(model.NodeAddresses(named), links.Has):
		return nil
	}
	return new(base.Problemf(fix, "Node %s is another machine: none of its addresses is on this one", name))
}

// HasIPVS reports whether this node has the interface of kube-proxy's IPVS mode.
func (t *Table) HasIPVS() bool { return t.links.All.Named(announcer.IPVSLink) != nil }

// NodeProblems names what is wrong with this node's links and its Node.
func (t *Table) NodeProblems() []base.Problem {
	problems := slices.Clone(t.links.Problems)
	add := func(fix, format string, args ...any) {
		problems = append(problems, base.Problemf(fix, format, args...))
	}
	for _, l := range t.links.Usable {
		if !l.Chosen && !l.Named && l.Carrier && len(l.Own) == 0 {
			add("give it one on each node", "a pool without ranges names %s, which has no address of its own and so holds no service address", l.Name)
		}
	}
	if len(t.links.Usable) == 0 && slices.ContainsFunc(t.cfg.Pools, func(p *model.Pool) bool { return p.Type == model.TypeLocal }) {
		add("name one in the LBNodeAgent's spec.local.localInterface or spec.local.interfaces", "no Ethernet interface is selected for local addresses")
	}
	self := t.nodes[t.self]
	if self.Node == nil {
		return problems
	}
	isServiceAddress := func(addr netip.Addr) bool { return len(t.sharers[addr]) > 0 && !slices.Contains(t.links.Own, addr) }
	for _, addr := range self.internal {
		if isServiceAddress(addr) {
			add("give kubelet --node-ip (on Talos, set machine.kubelet.nodeIP.validSubnets), and restart it",
				"the Node's InternalIP is %s, the address of Service %s, so the node is cut off whenever that address moves", addr, t.sharers[addr][0])
		}
	}
	for _, key := range []string{calicoPrefix + "IPv4Address", calicoPrefix + "IPv6Address"} {
		if taken, err := netip.ParsePrefix(self.Annotations[key]); err == nil && isServiceAddress(taken.Addr()) {
			add("set Calico's IP_AUTODETECTION_METHOD to kubernetes-internal-ip, or the LBNodeAgent's dummyInterface to a name that starts with dummy",
				"Calico has taken %s, the address of Service %s, for the node's own, which breaks the pod network", taken.Addr(), t.sharers[taken.Addr()][0])
		}
	}
	return problems
}

// UnknownInterface is an interface that an object names, and no node has.
type UnknownInterface struct {
	Object corev1.ObjectReference
	base.Problem
}

// UnknownInterfaces goes by the Leases, in which each node lists the named interfaces that it can
// use. Nodes' links may well be named differently, so only a name that none has counts.
func (t *Table) UnknownInterfaces() (unknown []UnknownInterface) {
	var known []string
	for name, lease := range t.leases {
		if lease.Plain {
			return nil // PureLB's Leases name no interface.
		}
		for _, p := range t.presences(name) {
			known = append(known, p.Link)
		}
	}
	for _, l := range t.links.All {
		known = append(known, l.Name)
	}
	known = slices.Compact(slices.Sorted(slices.Values(known)))
	check := func(object corev1.ObjectReference, what, name string, matches func(string) bool) {
		if slices.ContainsFunc(known, matches) {
			return
		}
		fix := base.Suggest("", strings.Trim(name, "^$"), known, "write a name that `ip -brief link` shows on a node")
		found := UnknownInterface{object, base.Problemf(fix, "%s %s names the interface %s, which no node can use", what, object.Name, safetext.Quote(name))}
		if !slices.Contains(unknown, found) {
			unknown = append(unknown, found)
		}
	}
	checkNames := func(object corev1.ObjectReference, what string, names []string) {
		for _, name := range names {
			check(object, what, name, func(link string) bool { return link == name })
		}
	}
	seen := map[corev1.ObjectReference]bool{}
	nodes := slices.Sorted(maps.Keys(t.leases))
	for _, name := range nodes {
		if agent := t.cfg.AgentFor(t.nodes[name].labels); !seen[agent.Object] {
			seen[agent.Object] = true
			checkNames(agent.Object, "LBNodeAgent", agent.Interfaces)
			if pattern := agent.LocalInterface; pattern != nil {
				check(agent.Object, "LBNodeAgent", pattern.String(), pattern.MatchString)
			}
		}
	}
	for _, pool := range t.cfg.Pools {
		for _, r := range pool.Ranges {
			if r.Interface != "" {
				checkNames(pool.Object, "ServiceGroup", []string{r.Interface})
			}
		}
		for _, rule := range pool.Local {
			if slices.ContainsFunc(nodes, func(name string) bool { return rule.Nodes.Match(t.nodes[name].labels) }) {
				checkNames(pool.Object, "an L2Advertisement of pool", rule.Interfaces)
			}
		}
	}
	return unknown
}
