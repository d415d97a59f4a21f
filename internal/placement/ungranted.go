package placement

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/model/marks"
)

// splitPorts separates the ports that a Service may use from those that an edit has given it on the nodes' own
// addresses, and that the controller has yet to grant. kube-proxy takes both kinds at once.
func splitPorts(svc *corev1.Service) (usable, ungranted []Port) {
	grant := marks.ReadNodeGrant(svc)
	for _, p := range svc.Spec.Ports {
		port := marks.HostPort{Protocol: p.Protocol, Number: uint16(p.Port)}
		// A UDP flow that begins while its port is withheld would miss the Service for as long as it is busy.
		needsGrant := p.Protocol != corev1.ProtocolUDP || marks.WellKnownPorts[port] != ""
		if grant != nil && needsGrant && !slices.Contains(grant.Ports, port) {
			ungranted = append(ungranted, Port{Protocol: port.Protocol, Number: port.Number})
		} else {
			usable = append(usable, Port{Protocol: port.Protocol, Number: port.Number})
		}
	}
	return usable, ungranted
}

// Ungranted returns the ports of the nodes' addresses that kube-proxy must not take yet, since the nodes may need them.
func (t *Table) Ungranted() map[netip.Addr][]Port {
	if len(t.awaitGrant) == 0 {
		return nil
	}
	ports := map[netip.Addr][]Port{}
	for key := range t.awaitGrant {
		_, ungranted := splitPorts(t.Service(key))
		for _, addr := range marks.StatusAddresses(t.Service(key)) {
			ports[addr] = append(ports[addr], ungranted...)
		}
	}
	// Withholding a port would also take it from a Service that has it by right.
	for _, s := range t.services {
		for _, addr := range slices.Concat(marks.StatusAddresses(s.Service), proxiedExternalIPs(s.Service)) {
			if len(ports[addr]) > 0 {
				usable, _ := splitPorts(s.Service)
				ports[addr] = slices.DeleteFunc(ports[addr], func(p Port) bool { return slices.Contains(usable, p) })
			}
		}
	}
	return ports
}
