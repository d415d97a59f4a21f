package doctor

import (
	"net/netip"
	"slices"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"purelb/announcer"
	"purelb/internal/kube"
	"purelb/internal/model"
	"purelb/internal/model/marks"
	"purelb/internal/ops/validate"
)

// nodePorts finds the programs that lose their clients to a Service on this node's own addresses. The controller
// refuses the well-known ports, but cannot see, say, an SSH server on another.
func (e *examiner) nodePorts(links announcer.Links) {
	const topic = "Node addresses"
	if e.node == nil || !slices.ContainsFunc(e.cfg.Pools, func(p *model.Pool) bool { return p.OnNodes != nil }) {
		return
	}
	listeners := readListeners()
	if links.Named(announcer.IPVSLink) != nil {
		e.add(validate.Fail, topic, "run kube-proxy in nftables or iptables mode, and delete "+announcer.IPVSLink, "a nodeAddresses pool cannot work with kube-proxy's IPVS mode")
	}
	for _, svc := range e.services {
		grant := marks.ReadNodeGrant(svc)
		if grant == nil {
			continue
		}
		for _, addr := range marks.StatusAddresses(svc) {
			for _, port := range grant.Ports {
				// A socket on :: usually takes IPv4 too.
				hidden := func(bound netip.Addr) bool {
					return bound == addr || bound.IsUnspecified() && (bound.Is6() || addr.Is4())
				}
				if slices.Contains(model.NodeAddresses(e.node), addr) && slices.ContainsFunc(listeners[port], hidden) {
					e.add(validate.Fail, topic, "give one of them another port, or leave this node out with the pool's nodeSelector",
						"a program on this node listens on port %s, but Service %s gets that port's traffic to %s", port, kube.Key(svc), addr)
				}
			}
		}
	}
	e.passIfClean(topic, "no Service takes a port on which this node listens")
}

// readListeners returns the addresses on which this host listens, by port.
func readListeners() map[marks.HostPort][]netip.Addr {
	listeners := map[marks.HostPort][]netip.Addr{}
	fs, err := procfs.NewDefaultFS()
	if err != nil {
		return nil
	}
	// A kernel without IPv6 lacks two of these tables.
	tcp4, _ := fs.NetTCP()  //nolint:staticcheck // Its successor needs sock_diag, which small kernels leave out.
	tcp6, _ := fs.NetTCP6() //nolint:staticcheck // The same.
	udp4, _ := fs.NetUDP()
	udp6, _ := fs.NetUDP6()
	add := func(protocol corev1.Protocol, ip []byte, number uint64) {
		addr, _ := netip.AddrFromSlice(ip)
		port := marks.HostPort{Protocol: protocol, Number: uint16(number)}
		listeners[port] = append(listeners[port], addr.Unmap())
	}
	for _, s := range slices.Concat(tcp4, tcp6) {
		if s.St == unix.BPF_TCP_LISTEN {
			add(corev1.ProtocolTCP, s.LocalAddr, s.LocalPort)
		}
	}
	for _, s := range slices.Concat(udp4, udp6) {
		if s.RemPort == 0 {
			add(corev1.ProtocolUDP, s.LocalAddr, s.LocalPort)
		}
	}
	return listeners
}
