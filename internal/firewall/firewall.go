// Package firewall keeps a node's own ports, such as SSH and kubelet, from answering on the Services' addresses.
//
// It owns one nftables table, "inet purelb", and touches no other. Every node filters every address, held or
// not, so that a failover needs no change here. The table outlives the process, as the addresses do.
package firewall

import (
	"context"
	"net/netip"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"

	"purelb/internal/config"
	"purelb/internal/health"
	"purelb/internal/kube"
)

const (
	// recheck is how soon a table that something else removed or edited is put right.
	recheck = 10 * time.Second
	// linger keeps filtering an address that has left its Service, until the holder has surely dropped it.
	linger = 10 * time.Second
	// rest bounds the work during a burst of changes.
	rest = 20 * time.Millisecond
)

// port is one port of a Service, on one of its addresses.
type port struct {
	netip.AddrPort
	protocol corev1.Protocol
}

// policy says which addresses are filtered, and which of their ports stay open.
type policy struct {
	// addresses holds the time at which each left its Service, or the zero time until then.
	addresses map[netip.Addr]time.Time
	open      []port
}

// update follows the Services. It never filters a Node's own address, whatever a status says: that would lock
// the administrator out.
func (p *policy) update(now time.Time, cfg *config.Config, services []*corev1.Service, nodes []*corev1.Node) {
	p.open = p.open[:0]
	for addr, left := range p.addresses {
		if left.IsZero() {
			p.addresses[addr] = now // Taken back below, if a Service still has it.
		} else if now.Sub(left) > linger {
			delete(p.addresses, addr)
		}
	}
	for _, svc := range services {
		for _, addr := range cfg.Announced(svc) {
			p.addresses[addr] = time.Time{}
			for _, sp := range svc.Spec.Ports {
				p.open = append(p.open, port{netip.AddrPortFrom(addr, uint16(sp.Port)), sp.Protocol})
			}
		}
	}
	for _, node := range nodes {
		for _, own := range node.Status.Addresses {
			if addr, err := netip.ParseAddr(own.Address); err == nil && own.Type == corev1.NodeInternalIP {
				delete(p.addresses, addr)
			}
		}
	}
}

// Run keeps the table in step with the Services until ctx ends. Until they are known, it leaves the table's
// contents alone. It fails only if it cannot make the table at the start.
func Run(ctx context.Context, cluster *kube.Cluster, live *config.Live, monitor *health.Monitor, log *zap.Logger) error {
	loop := monitor.Loop("firewall", 6*recheck)
	defer loop.Stop()
	if err := create(); err != nil {
		return err
	}
	loop.Ready()
	services, nodes, changed := cluster.Services(), cluster.Nodes(), kube.NewSignal()
	defer kube.NotifyOn(changed, services)()
	defer kube.NotifyOn(changed, nodes)()
	defer live.Notify(changed)()

	p := policy{addresses: map[netip.Addr]time.Time{}}
	for kube.Sleep(ctx, rest) {
		loop.Beat()
		wait := time.Second // A cache that syncs with nothing in it gives no signal.
		if cfg := live.Current(); cfg != nil && services.Synced() && nodes.Synced() {
			wait = recheck
			p.update(time.Now(), cfg, services.List(), nodes.List())
			if err := p.apply(); err != nil {
				log.Error("cannot update the nftables table, so the node's own ports may answer on a Service's address", zap.Error(err))
			}
		}
		select {
		case <-changed:
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
	return nil
}
