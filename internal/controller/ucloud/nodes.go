package ucloud

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"

	"purelb/internal/kube"
	"purelb/internal/model/marks"
)

var (
	hostLabels = []string{"node.uk8s.ucloud.cn/resource_id", "UhostID", "UHostID"}
	// excludingLabels keep a node out whatever their value.
	excludingLabels = []string{corev1.LabelNodeExcludeBalancers, "node-role.kubernetes.io/master", "node-role.kubernetes.io/control-plane"}
)

// node is all that matters here about a node that may be a backend.
type node struct {
	name     string
	host     string
	addr     netip.Addr
	cordoned bool
}

// eligibleNodes returns the Ready workers, by name.
func eligibleNodes(all []*corev1.Node) (nodes []node) {
	for _, n := range all {
		ready := slices.ContainsFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		})
		excluded := slices.ContainsFunc(excludingLabels, func(label string) bool {
			_, ok := n.Labels[label]
			return ok
		})
		if ready && !excluded {
			nodes = append(nodes, node{name: n.Name, host: hostOf(n), addr: internalAddr(n), cordoned: n.Spec.Unschedulable})
		}
	}
	slices.SortFunc(nodes, func(a, b node) int { return cmp.Compare(a.name, b.name) })
	return nodes
}

// hostOf returns the node's resource ID, if the node shows it. On UK8S the
// providerID ends in another ID, which the API does not take.
func hostOf(n *corev1.Node) string {
	for _, label := range hostLabels {
		if id := n.Labels[label]; id != "" {
			return id
		}
	}
	if id := path.Base(n.Spec.ProviderID); strings.HasPrefix(id, "uhost-") {
		return id
	}
	return ""
}

func internalAddr(n *corev1.Node) netip.Addr {
	for _, a := range n.Status.Addresses {
		if addr, ok := ipv4(a.Address); ok && a.Type == corev1.NodeInternalIP {
			return addr
		}
	}
	return netip.Addr{}
}

// hostSet is the nodes that a Service's listeners should send to.
type hostSet struct {
	ids []string
	// unknown has the addresses of those whose ID could not be found.
	unknown []netip.Addr
}

// backendHosts returns a usable set even with an error.
func (p *pass) backendHosts(ctx context.Context) (set hostSet, err error) {
	local := marks.LocalPolicy(p.svc)
	running := map[string]bool{}
	if local {
		for _, e := range usableEndpoints(p.cluster.endpoints(kube.Key(p.svc))) {
			running[ptr.Deref(e.NodeName, "")] = true
		}
	}
	for _, n := range eligibleNodes(p.cluster.nodes()) {
		if local && !running[n.name] || n.cordoned && p.spec.removeCordoned {
			continue
		}
		if n.host == "" && n.addr.IsValid() && err == nil {
			n.host, err = p.hosts.lookup(ctx, p.cloud, n.addr, p.now())
		}
		if n.host != "" {
			set.ids = append(set.ids, n.host)
			continue
		}
		if n.addr.IsValid() {
			set.unknown = append(set.unknown, n.addr)
		}
		if err == nil {
			p.warn(reasonNoHost, "node %s cannot be added: no host in %s has its InternalIP; label it %s=uhost-...", n.name, p.cloud.vpc, hostLabels[0])
		}
	}
	return set, err
}

// hostCache remembers which host has which address.
type hostCache struct {
	mu   sync.Mutex
	ids  map[netip.Addr]string
	read time.Time
}

// hostCacheLife bounds how long a new host stays unknown, and a reused address wrong.
const hostCacheLife = time.Minute

// forget makes the next lookup read the cloud. It is called when nodes change.
func (h *hostCache) forget() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.ids = nil
}

func (h *hostCache) lookup(ctx context.Context, c *cloud, addr netip.Addr, now time.Time) (string, error) {
	h.mu.Lock()
	ids, read := h.ids, h.read
	h.mu.Unlock()
	if ids == nil || now.Sub(read) > hostCacheLife {
		// No lock is held meanwhile, so that a slow listing delays only its own Service.
		var err error
		ids, err = c.hostsByAddress(ctx)
		if err != nil {
			return "", fmt.Errorf("find the host at %s: %w", addr, err)
		}
		h.mu.Lock()
		h.ids, h.read = ids, now
		h.mu.Unlock()
	}
	return ids[addr], nil
}

// endpoint is an endpoint with the ports of its slice.
type endpoint struct {
	discoveryv1.Endpoint
	ports []discoveryv1.EndpointPort
}

// usableEndpoints returns the ready IPv4 endpoints or, as kube-proxy does when
// there is none, those that still serve while they terminate.
func usableEndpoints(all []*discoveryv1.EndpointSlice) []endpoint {
	var ready, serving []endpoint
	for _, slice := range all {
		if slice.AddressType != discoveryv1.AddressTypeIPv4 {
			continue
		}
		for _, e := range slice.Endpoints {
			switch c := e.Conditions; {
			case c.Ready == nil || *c.Ready:
				ready = append(ready, endpoint{e, slice.Ports})
			case c.Serving != nil && *c.Serving:
				serving = append(serving, endpoint{e, slice.Ports})
			}
		}
	}
	if len(ready) == 0 {
		return serving
	}
	return ready
}

// podTargets returns the pods behind the Service port of this name.
func podTargets(all []*discoveryv1.EndpointSlice, portName string) (targets []target) {
	for _, e := range usableEndpoints(all) {
		for _, port := range e.ports {
			if port.Port == nil || ptr.Deref(port.Name, "") != portName || len(e.Addresses) == 0 {
				continue
			}
			if addr, ok := ipv4(e.Addresses[0]); ok {
				targets = append(targets, target{pod: addr, port: int(*port.Port)})
			}
		}
	}
	slices.SortFunc(targets, func(a, b target) int { return a.pod.Compare(b.pod) })
	return targets
}
