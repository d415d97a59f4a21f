//go:build linux

package kubefeed

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"

	"purelb/internal/base"
	"purelb/internal/base/wake"
	"purelb/internal/kube"
	"purelb/internal/model"
	"purelb/internal/model/marks"
)

const (
	// gatherDelay lets one write cover both families of a Service.
	gatherDelay = 25 * time.Millisecond
	// correctDelay postpones every write that does not follow a claim by this node, such as the removal
	// of its name. In a hand-over, only the new holder then writes.
	correctDelay = 3 * time.Second
)

// annotator keeps the Services' "announcing" annotations true for this node,
// and reports the same facts as a metric.
type annotator struct {
	common
	queue serviceQueue
	rush  kube.Rush

	mu   sync.Mutex
	held map[netip.Addr]announcement
	// routed holds the Services of each remote address on the dummy interface. They get no annotation.
	routed map[netip.Addr][]string
}

type announcement struct {
	link     string
	services []string
}

// set records that this node holds addr. It queues the Services if that is news, or if another node may have overwritten their annotations.
func (n *annotator) set(addr netip.Addr, link string, services []string, overwritten bool) {
	n.mu.Lock()
	old := n.held[addr]
	n.held[addr] = announcement{link, services}
	n.mu.Unlock()
	if !overwritten && old.link == link && slices.Equal(old.services, services) {
		return
	}
	n.rush.Add(time.Now())
	for _, key := range services {
		n.queue.AddAfter(key, gatherDelay)
	}
}

func (n *annotator) clear(addr netip.Addr) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, key := range n.held[addr].services {
		n.queue.AddAfter(key, correctDelay)
	}
	delete(n.held, addr)
}

func (n *annotator) setRouted(addr netip.Addr, services []string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.routed[addr] = services
	if len(services) == 0 {
		delete(n.routed, addr)
	}
}

func (n *annotator) routedServices(addr netip.Addr) []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.routed[addr]
}

// check queues a changed Service if its annotations need correcting.
func (n *annotator) check(key string, svc *corev1.Service) {
	if patch, _ := n.patchFor(svc); len(patch.Annotations) > 0 {
		n.queue.AddAfter(key, correctDelay)
	}
}

// patchFor returns the change that svc needs, and whether it replaces another node's name.
func (n *annotator) patchFor(svc *corev1.Service) (patch kube.Meta, replaces bool) {
	key, before := kube.Key(svc), marks.Holders(svc)
	var after []marks.Holder
	n.mu.Lock()
	for _, addr := range marks.StatusAddresses(svc) {
		others := slices.DeleteFunc(slices.Clone(before), func(h marks.Holder) bool { return h.Addr != addr || h.Node == n.Node })
		if ours := n.held[addr]; slices.Contains(ours.services, key) {
			after = append(after, marks.Holder{Node: n.Node, Interface: ours.link, Addr: addr})
			replaces = replaces || len(others) > 0
		} else {
			after = append(after, others...)
		}
	}
	n.mu.Unlock()

	patch.Annotations = map[string]*string{}
	for _, family := range []corev1.IPFamily{corev1.IPv4Protocol, corev1.IPv6Protocol} {
		inFamily := func(h marks.Holder) bool { return model.FamilyOf(h.Addr) == family }
		ours := func(h marks.Holder) bool { return inFamily(h) && h.Node == n.Node }
		name := marks.AnnotationAnnouncing + string(family)
		text := strings.Join(base.Map(base.Filter(after, inFamily), marks.Holder.String), " ")
		if text == svc.Annotations[name] || !slices.ContainsFunc(before, ours) && !slices.ContainsFunc(after, ours) {
			continue
		}
		patch.Annotations[name] = &text
		if text == "" {
			patch.Annotations[name] = nil
		}
		// The annotation may be overwritten blindly only if it is about one address, which this node holds.
		sameFamily := slices.DeleteFunc(marks.StatusAddresses(svc), func(a netip.Addr) bool { return model.FamilyOf(a) != family })
		if len(sameFamily) != 1 || !slices.ContainsFunc(after, ours) {
			patch.ResourceVersion = svc.ResourceVersion
		}
	}
	return patch, replaces
}

// run writes one Service at a time. While many addresses arrive it waits, which leaves the API server to the allocator.
func (n *annotator) run(ctx context.Context) {
	writeEach(ctx, n.queue, n.Log, func(ctx context.Context, key string) error {
		for n.rush.On(time.Now()) {
			if !wake.Sleep(ctx, kube.RushPoll) {
				return nil
			}
		}
		return n.write(ctx, key)
	})
}

func (n *annotator) write(ctx context.Context, key string) error {
	svc := n.Cluster.Services().Get(key)
	if svc == nil {
		return nil
	}
	patch, replaces := n.patchFor(svc)
	if len(patch.Annotations) == 0 {
		return nil
	}
	// A write that hangs could land long after the address has moved on.
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	// Through the status, so that an agent needs no right to change a spec.
	_, err := kube.Services.In(n.Cluster.Client, svc.Namespace).PatchStatus(ctx, svc.Name, kube.MetaPatch{Metadata: patch})
	if err == nil && replaces {
		n.metrics.slotSteals.Inc()
	}
	return kube.IgnoreNotFound(err)
}

var announcedDesc = prometheus.NewDesc("purelb_lbnodeagent_announced",
	"1 for each local address that this node holds, for each of its Services.", []string{"service", "node", "ip"}, nil)

func (n *annotator) Describe(ch chan<- *prometheus.Desc) { ch <- announcedDesc }

// Collect copies first, so that a slow scraper cannot hold up the loop.
func (n *annotator) Collect(ch chan<- prometheus.Metric) {
	n.mu.Lock()
	all := maps.Clone(n.routed)
	for addr, a := range n.held {
		all[addr] = a.services
	}
	n.mu.Unlock()
	for addr, services := range all {
		for _, key := range services {
			ch <- prometheus.MustNewConstMetric(announcedDesc, prometheus.GaugeValue, 1, key, n.Node, addr.String())
		}
	}
}
