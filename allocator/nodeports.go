package allocator

import (
	"cmp"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/base"
	"purelb/internal/model"
	"purelb/internal/model/marks"
)

// kube-proxy takes a Service's ports on the addresses in its status, ahead of any program that listens there.
// So on the nodes' own addresses each port goes to one Service, and those that the nodes need go to none.

const usedByAPIServer = "the API server"

// The API server's default range of NodePorts.
const firstNodePort, lastNodePort = 30000, 32767

// portsInUse finds the ports that this cluster's nodes are set up with: those of kubelet, of our own daemons, and of
// the API servers, their proxies and BGP peers on the nodes' addresses.
func (n Network) portsInUse(cfg *model.Config, c Cluster, notes map[string]marks.NodeNotes) map[marks.HostPort]string {
	ports := map[marks.HostPort]string{marks.TCPPort(cfg.BGP.Identity.ListenPort): "BGP"}
	for _, peer := range cfg.BGP.Peers {
		if n.owners[peer.Address] != "" {
			ports[marks.TCPPort(peer.Port)] = "BGP"
		}
	}
	for _, node := range c.Nodes {
		ports[marks.TCPPort(uint16(node.Status.DaemonEndpoints.KubeletEndpoint.Port))] = "kubelet"
	}
	for _, lease := range c.Leases {
		if process, ok := marks.ReadProcess[model.Options](lease); ok {
			ports[marks.TCPPort(process.Port)] = "purelb"
		}
	}
	servers := slices.Concat(c.APIURLs, c.APIServers)
	for _, noted := range notes {
		servers = append(servers, noted.APIServers...)
		for _, port := range cmp.Or(noted.ControlPlane, &marks.ControlPlane{}).Ports {
			ports[marks.TCPPort(port)] = usedByAPIServer
		}
	}
	for _, server := range servers {
		if n.owners[server.Addr()] != "" {
			ports[marks.TCPPort(server.Port())] = usedByAPIServer
		}
	}
	delete(ports, marks.TCPPort(0)) // It stands for a port that is not set.
	return ports
}

// portUser names what the nodes need a port for, or returns "".
func (n Network) portUser(port marks.HostPort) string {
	if user, ok := n.ports[port]; ok {
		return user
	}
	if port.Number >= firstNodePort && port.Number <= lastNodePort {
		return "NodePorts"
	}
	return marks.WellKnownPorts[port]
}

// TakesUngrantedPort reports whether an edit has given the Service a new port while it lists the nodes' addresses.
// kube-proxy diverts that port at once, so the decision is urgent.
func (a *Account) TakesUngrantedPort() bool {
	return a.grant != nil && len(a.Service.Status.LoadBalancer.Ingress) > 0 &&
		slices.ContainsFunc(portsOf(a.Service), func(port marks.HostPort) bool { return !slices.Contains(a.grant.Ports, port) })
}

// observePorts books the ports that a's status says it has. A port stays booked while the Service's spec has it, even if
// someone wipes the status.
func (l *Ledger) observePorts(a *Account) {
	held := a.ports
	if a.Service.Spec.Type != corev1.ServiceTypeLoadBalancer {
		held = nil
	} else if a.grant != nil {
		held = slices.Concat(held, a.grant.Ports)
	}
	l.bookPorts(a, base.Filter(portsOf(a.Service), func(port marks.HostPort) bool { return slices.Contains(held, port) }))
}

// bookPorts replaces the ports that a has on the nodes' addresses.
func (l *Ledger) bookPorts(a *Account, ports []marks.HostPort) {
	for _, port := range a.ports {
		if !slices.Contains(ports, port) {
			removeFrom(l.portHolders, port, a)
			l.frees++
		}
	}
	for _, port := range ports {
		if !slices.Contains(a.ports, port) {
			l.portHolders[port] = append(l.portHolders[port], a)
		}
	}
	a.ports = ports
}

// portRival returns the Service that has a better right to a port than a, or nil. Two have one booked
// only after a former leader's late write, and the older then keeps it.
func (l *Ledger) portRival(a *Account, port marks.HostPort) *Account {
	return base.Find(l.portHolders[port], func(other *Account) bool {
		return other != a && (!slices.Contains(a.ports, port) || compareAllocationOrder(other, a) < 0)
	})
}

// mayHavePorts says why a cannot have its ports on these addresses of a pool's nodes, or returns nil.
func (l *Ledger) mayHavePorts(a *Account, pool *model.Pool, addrs []netip.Addr) error {
	for _, port := range portsOf(a.Service) {
		if user := l.net.portUser(port); user != "" && !slices.Contains(pool.OnNodes.AllowPorts, port.Number) {
			return refuse(CausePorts, pool.Name, "the nodes need port %s for %s, and the Service would take it from them: use another port, "+
				"or, if it is free there, add %d to spec.nodeAddresses.allowPorts of pool %q", port, user, port.Number, pool.Name)
		}
		if rival := l.portRival(a, port); rival != nil {
			return refuse(CausePorts, pool.Name, "Service %s has port %s on the nodes' addresses: use another port, or another pool", rival.Key, port)
		}
	}
	// Other Services reach a node's address through spec.externalIPs, or through another load balancer. They take no port that a has.
	for _, addr := range addrs {
		for _, other := range slices.Concat(l.holders[addr], l.externalIPs[addr]) {
			for _, port := range portsOf(other.Service) {
				if other != a && slices.Contains(portsOf(a.Service), port) && !slices.Contains(a.ports, port) {
					return refuse(CausePorts, pool.Name, "Service %s has port %s on %s, a node's address: use another port, or another pool", other.Key, port, addr)
				}
			}
		}
	}
	return nil
}
