package doctor

import (
	"net/netip"
	"slices"
	"strings"

	"purelb/announcer"
	"purelb/internal/model"
	"purelb/internal/ops/validate"
	"purelb/internal/placement"
)

const chooseAnother = "set localInterface or interfaces in the LBNodeAgent"

// choose returns the links on which the agent would put local addresses: those that the node's
// settings select, and those that pools ask for.
func (e *exam) choose(links announcer.Links) announcer.Links {
	if e.node == nil || e.cfg == nil {
		return links.Choose(announcer.Choice{})
	}
	return placement.SettingsFor(e.cfg, e.node).Links(links, nil).InUse()
}

func subnetsOf(l announcer.Link) []netip.Prefix { return l.Own(func(netip.Addr) bool { return false }) }

func (e *exam) interfaces(chosen announcer.Links) {
	onlyNodes := e.cfg != nil && len(e.cfg.Pools) > 0 && !slices.ContainsFunc(e.cfg.Pools, func(p *model.Pool) bool { return p.OnNodes == nil })
	if len(chosen) == 0 && !onlyNodes {
		e.add(validate.Fail, "Interfaces", chooseAnother, "none is chosen for local addresses")
	}
	for _, l := range chosen {
		switch addrs := subnetsOf(l); {
		case !l.Carrier:
			e.add(validate.Fail, "Interfaces", "check its cable, and `ip link set "+l.Name+" up`", "%s has no carrier", l.Name)
		case len(addrs) == 0:
			e.add(validate.Warn, "Interfaces", "give it an address in the pool's subnet", "%s has no address", l.Name)
		default:
			e.pass("Interfaces", "%s is chosen, with %v", l.Name, addrs)
		}
	}
}

// pools warns of those that no chosen link can announce.
func (e *exam) pools(chosen announcer.Links) {
	if e.cfg == nil {
		return
	}
	var own []netip.Prefix
	for _, l := range chosen {
		own = append(own, subnetsOf(l)...)
	}
	for _, pool := range e.cfg.Pools {
		for _, r := range pool.Ranges {
			reachable := slices.ContainsFunc(own, func(p netip.Prefix) bool { return p.Contains(r.First) })
			if pool.Type == model.TypeLocal && r.Subnet.IsValid() && !reachable {
				e.add(validate.Warn, "Interfaces", "if this node should announce it, "+chooseAnother, "no chosen interface is in the subnet of %s, of pool %q", r, pool.Name)
			}
		}
		for _, rule := range pool.Local {
			// One list often serves nodes whose links are named differently, so one of its names is enough.
			usable := slices.ContainsFunc(rule.Interfaces, func(name string) bool { return chosen.Named(name) != nil })
			if len(rule.Interfaces) > 0 && !usable && e.node != nil && rule.Nodes.Match(e.node.Labels) {
				e.add(validate.Warn, "Interfaces", "if this node should announce it, correct spec.interfaces in the L2Advertisement",
					"pool %q is advertised on %s, and this node has no such interface that can answer ARP", pool.Name, strings.Join(rule.Interfaces, " or "))
			}
		}
	}
}
