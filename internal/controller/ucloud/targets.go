package ucloud

import (
	"context"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"purelb/internal/base"
	"purelb/internal/kube"
	"purelb/internal/model"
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

// asBackend returns the zero node unless n is a Ready worker. n may be nil.
func asBackend(n *corev1.Node) node {
	ready := func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	}
	excluded := func(label string) bool { return metav1.HasLabel(n.ObjectMeta, label) }
	if n == nil || !slices.ContainsFunc(n.Status.Conditions, ready) || slices.ContainsFunc(excludingLabels, excluded) {
		return node{}
	}
	addr := base.Find(model.NodeAddresses(n, corev1.NodeInternalIP), netip.Addr.Is4)
	return node{name: n.Name, host: hostOf(n), addr: addr, cordoned: n.Spec.Unschedulable}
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

// hostSet is the nodes that a Service's listeners should send to.
type hostSet struct {
	ids []string
	// unknown has the addresses of the nodes whose ID could not be found.
	unknown []netip.Addr
}

// backendHosts returns the nodes that the Service should send to. The set is usable even with an error.
func (p *pass) backendHosts(ctx context.Context) (set hostSet, err error) {
	local := marks.LocalPolicy(p.svc)
	running := map[string]bool{}
	if local {
		for _, pod := range p.usablePods() {
			running[pod.node] = true
		}
	}
	for _, n := range base.Map(p.cluster.nodes(), asBackend) {
		if n == (node{}) || local && !running[n.name] || n.cordoned && p.spec.removeCordoned {
			continue
		}
		if n.host == "" && n.addr.IsValid() && err == nil {
			n.host, err = p.hostAt(ctx, n.addr)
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

// hostList says which host had which address when the cloud was last read.
type hostList struct {
	ids  map[netip.Addr]string
	read time.Time
}

// hostListLife bounds how long a new host stays unknown, and a reused address wrong.
const hostListLife = time.Minute

// hostAt returns the ID of the host that has addr, or "". It takes no lock, so a slow listing delays only this Service.
func (p *pass) hostAt(ctx context.Context, addr netip.Addr) (string, error) {
	list, now := p.hosts.Load(), p.now()
	if list == nil || now.Sub(list.read) > hostListLife {
		ids, err := p.cloud.hostsByAddress(ctx)
		if err != nil {
			return "", fmt.Errorf("find the host at %s: %w", addr, err)
		}
		list = &hostList{ids, now}
		p.hosts.Store(list)
	}
	return list.ids[addr], nil
}

// podSlice is what the watch keeps of an EndpointSlice.
type podSlice struct {
	service string
	pods    []pod
}

// pod is an IPv4 endpoint that is ready, or that still serves while it terminates.
type pod struct {
	addr  netip.Addr
	ports []discoveryv1.EndpointPort
	node  string
	ready bool
}

func podsOf(s *discoveryv1.EndpointSlice) *podSlice {
	if s.AddressType != discoveryv1.AddressTypeIPv4 {
		return nil
	}
	kept := &podSlice{service: kube.ServiceOf(s)}
	for _, e := range s.Endpoints {
		ready := ptr.Deref(e.Conditions.Ready, true)
		if len(e.Addresses) == 0 || !ready && !ptr.Deref(e.Conditions.Serving, false) {
			continue
		}
		if addr, ok := ipv4(e.Addresses[0]); ok {
			kept.pods = append(kept.pods, pod{addr, s.Ports, ptr.Deref(e.NodeName, ""), ready})
		}
	}
	return kept
}

// usablePods returns the Service's ready pods or, as kube-proxy does when there is none, its terminating ones.
func (p *pass) usablePods() (all []pod) {
	for _, slice := range p.cluster.endpoints(kube.Key(p.svc)) {
		all = append(all, slice.pods...)
	}
	if ready := base.Filter(all, func(pod pod) bool { return pod.ready }); len(ready) > 0 {
		return ready
	}
	return all
}

// podTargets returns the pods behind the Service port of this name.
func (p *pass) podTargets(portName string) (targets []target) {
	for _, pod := range p.usablePods() {
		for _, port := range pod.ports {
			if port.Port != nil && ptr.Deref(port.Name, "") == portName {
				targets = append(targets, target{pod: pod.addr, port: int(*port.Port)})
			}
		}
	}
	base.Sort(targets, func(a, b target) int { return a.pod.Compare(b.pod) })
	return targets
}
