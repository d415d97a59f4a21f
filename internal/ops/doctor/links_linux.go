package doctor

import (
	"slices"
	"strings"

	"purelb/internal/model"
	"purelb/internal/ops/validate"
	"purelb/internal/placement"
)

const chooseAnother = "set localInterface or interfaces in the LBNodeAgent"

func (e *examiner) interfaces(links placement.Links) {
	for _, problem := range links.Problems {
		e.add(validate.Fail, "Interfaces", problem.Fix, "%s", problem.Message)
	}
	onlyNodes := len(e.cfg.Pools) > 0 && !slices.ContainsFunc(e.cfg.Pools, func(p *model.Pool) bool { return p.OnNodes == nil })
	if len(links.Usable) == 0 && !onlyNodes {
		e.add(validate.Fail, "Interfaces", chooseAnother, "none is chosen for local addresses")
	}
	for _, l := range links.Usable {
		switch {
		case !l.Carrier:
			e.add(validate.Fail, "Interfaces", "check its cable, and `ip link set "+l.Name+" up`", "%s has no carrier", l.Name)
		case len(l.Bare) > 0 && !l.LinkLocal().IsValid():
			e.add(validate.Warn, "Interfaces", "turn IPv6 on there, which gives it one", "%s has no link-local address, so a failover in %v waits for a Lease", l.Name, l.Bare)
		case len(l.Bare) > 0:
			e.pass("Interfaces", "%s serves %v without an address there", l.Name, l.Bare)
		case len(l.Own) == 0:
			e.add(validate.Warn, "Interfaces", "give it an address in the pool's subnet, or name it in the range's interface", "%s has no address", l.Name)
		default:
			e.pass("Interfaces", "%s is chosen, with %v", l.Name, l.Own)
		}
	}
}

// pools warns of the pools that no usable link can announce.
func (e *examiner) pools(links placement.Links) {
	chosen := links.InUse()
	for _, pool := range e.cfg.Pools {
		for _, r := range pool.Ranges {
			switch {
			case r.Interface != "" && chosen.Named(r.Interface) == nil:
				e.add(validate.Warn, "Interfaces", "if this node should announce it, correct the range's interface",
					"%s, of pool %q, is on %s, and this node has no such interface that can answer ARP", r, pool.Name, r.Interface)
			case r.Interface == "" && pool.Type == model.TypeLocal && r.Subnet.IsValid() && !links.Reach(r.First):
				e.add(validate.Warn, "Interfaces", "if this node should announce it, "+chooseAnother, "no chosen interface is in the subnet of %s, of pool %q", r, pool.Name)
			}
		}
		for _, rule := range pool.Local {
			// One list often serves nodes whose links are named differently, so one of its names is enough.
			usable := slices.ContainsFunc(rule.Interfaces, func(name string) bool { return chosen.Named(name) != nil })
			if pool.DHCP == nil && len(rule.Interfaces) > 0 && !usable && e.node != nil && rule.Nodes.Match(e.node.Labels) {
				e.add(validate.Warn, "Interfaces", "if this node should announce it, correct spec.interfaces in the L2Advertisement",
					"pool %q is advertised on %s, and this node has no such interface that can answer ARP", pool.Name, strings.Join(rule.Interfaces, " or "))
			}
		}
	}
}
