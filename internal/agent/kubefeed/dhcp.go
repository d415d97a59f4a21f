//go:build linux

package kubefeed

import (
	"net/netip"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"

	"purelb/announcer"
	"purelb/dhcp"
	"purelb/internal/agent/state"
	"purelb/internal/base/ether"
	"purelb/internal/base/metric"
	"purelb/internal/base/timers"
	"purelb/internal/model/marks"
)

// leasing joins the node's DHCP client to the Services, the local loop and the wire. It runs at the end of the
// loop's turns and never blocks, so a failover waits for none of it.
type leasing struct {
	*Feed
	client *dhcp.Client
	writer *dhcpWriter
	// wire is nil until there is a record.
	wire *announcer.Wire
	// byService and byKey hold the records that the Services carry.
	byService map[string][]dhcp.Record
	byKey     map[dhcp.Key]map[string]dhcp.Record

	// due is set when something has happened that may call for a step before stepAt.
	due, unsaved   bool
	stepAt, saveAt time.Time

	overdue prometheus.Gauge
	sent    *prometheus.CounterVec
}

func newLeasing(f *Feed) *leasing {
	g := &leasing{
		Feed: f, writer: newDHCPWriter(f.Options), byService: map[string][]dhcp.Record{}, byKey: map[dhcp.Key]map[string]dhcp.Record{},
		overdue: metric.Gauge(f.Metrics, "purelb_dhcp_leases_overdue", "Leases that this node is trying in vain to renew."),
		sent:    metric.Counters(f.Metrics, "purelb_dhcp_messages_total", "DHCP messages sent, by their type.", "type"),
	}
	g.client = dhcp.NewClient(f.Node, g)
	for _, r := range f.SavedDHCP {
		g.client.Set(r)
	}
	return g
}

// setService takes in a version of a Service, which is nil if that is gone.
func (g *leasing) setService(key string, svc *corev1.Service) {
	before, after := g.byService[key], marks.ReadDHCP(svc)
	if len(before)+len(after) == 0 {
		return
	}
	delete(g.byService, key)
	for _, r := range before {
		delete(g.byKey[r.Key], key)
	}
	for _, r := range after {
		if g.byKey[r.Key] == nil {
			g.byKey[r.Key] = map[string]dhcp.Record{}
		}
		g.byService[key], g.byKey[r.Key][key] = after, r
	}
	for _, r := range slices.Concat(after, before) {
		newest := g.byKey[r.Key][key]
		for _, other := range g.byKey[r.Key] {
			if other.Supersedes(newest) {
				newest = other
			}
		}
		if len(g.byKey[r.Key]) > 0 {
			g.client.Set(newest)
			continue
		}
		delete(g.byKey, r.Key)
		if !g.local.Starting() {
			g.client.Drop(time.Now(), r.Key)
		}
	}
	g.writer.queue.Add(key)
	g.due = true
}

// finishStartup drops the leases whose Services went while no agent ran.
func (g *leasing) finishStartup() {
	for _, r := range g.writer.records() {
		if len(g.byKey[r.Key]) == 0 {
			g.client.Drop(time.Now(), r.Key)
		}
	}
	g.due = true
}

// turn does what is due, and returns when to turn again; zero for never.
func (g *leasing) turn(now time.Time) time.Time {
	if g.wire != nil {
		g.wire.Receive(func(p ether.Packet) {
			switch p.Kind {
			case ether.DHCPReply:
				g.client.Receive(now, p.Link, p.MAC, p.Payload)
				g.due = true
			case ether.Answer, ether.Announcement:
				g.due = g.client.Answered(p.Link, p.Addr) || g.due
			}
		})
	}
	if g.due || !g.stepAt.IsZero() && !now.Before(g.stepAt) {
		g.due, g.stepAt = false, g.client.Step(now)
		g.overdue.Set(float64(g.client.Overdue()))
	}
	if g.unsaved && now.Before(g.saveAt) {
		return timers.Earliest(g.stepAt, g.saveAt)
	}
	if g.unsaved {
		records := g.writer.records()
		g.SaveDHCP(records)
		g.unsaved, g.saveAt = false, now.Add(state.SavePause(len(records)))
	}
	return g.stepAt
}

// Changed implements [dhcp.Host].
func (g *leasing) Changed(before, after dhcp.Record) {
	g.due, g.unsaved = true, true
	g.open()
	g.writer.set(before.Key, after)
	var services []string
	for key := range g.byKey[after.Key] {
		services = append(services, key)
		g.writer.queue.Add(key)
	}
	addr := after.Lease.Addr
	if before.Ended != "" && after.Ended == "" {
		g.local.Withhold(before.Lease.Addr, false)
	}
	fields := []zap.Field{zap.Stringer("address", addr), zap.String("identity", after.Identity), zap.Stringer("server", after.Lease.Server)}
	switch {
	case after.Ended != "" && before.Ended == "":
		g.Log.Warn("a DHCP lease "+string(after.Ended)+"; not announcing its address", fields...)
		g.local.Withhold(addr, true)
	case before.Identity == "":
	case after.Problem != "" && after.Problem != before.Problem:
		g.Log.Warn("trouble with DHCP", zap.String("identity", after.Identity), zap.String("problem", after.Problem))
		if after.Bound() {
			g.warnServices(services, addr, marks.ReasonNotRenewed, after.Problem)
		}
	case after.Lease.By == g.Node && after.Lease.Version != before.Lease.Version:
		g.Log.Debug("got a DHCP lease", append(fields, zap.Time("expires", after.Lease.Expires))...)
		if after.UseNodeMAC && before.Lease.By != g.Node && g.Holds(addr) {
			g.local.Election.Reannounce(time.Now(), addr) // Until now, ARP inspection dropped what this node announced.
			g.local.Wake.Notify()
		}
	}
}

func (g *leasing) open() bool {
	if g.wire == nil {
		var err error
		if g.wire, err = announcer.OpenDHCPWire(g.local.Wake); err != nil {
			g.Log.Error("cannot use DHCP", zap.Error(err))
		}
	}
	return g.wire != nil
}

// Link implements [dhcp.Host].
func (g *leasing) Link(r dhcp.Record) (dhcp.Link, error) { return g.local.Links().ForDHCP(r) }

// Holds implements [dhcp.Host].
func (g *leasing) Holds(addr netip.Addr) bool { return g.local.HeldOn(addr) != "" }

// Owner implements [dhcp.Host].
func (g *leasing) Owner(addr netip.Addr) string {
	switch {
	case slices.Contains(g.local.Links().Own, addr):
		return g.Node
	case g.table == nil:
		return ""
	}
	return g.table.OwnerOf(addr)
}

// Used implements [dhcp.Host].
func (g *leasing) Used(addr netip.Addr) bool {
	if g.table == nil {
		return false
	}
	pool, _ := g.cfg.Find(addr)
	return pool != nil || len(g.table.Sharers(addr)) > 0
}

// Send implements [dhcp.Host].
func (g *leasing) Send(link dhcp.Link, d dhcp.Datagram) {
	g.sent.WithLabelValues(d.Type).Inc()
	g.onLink(link, func(port announcer.Port) error { return g.wire.SendDHCP(port, d.From, d.To, d.Via, d.Payload) })
}

// Probe implements [dhcp.Host].
func (g *leasing) Probe(link dhcp.Link, addr netip.Addr) {
	g.onLink(link, func(port announcer.Port) error { return g.wire.Probe(port, addr, [6]byte{}) })
}

// onLink treats a packet that cannot be sent as one that is lost.
func (g *leasing) onLink(link dhcp.Link, send func(announcer.Port) error) {
	if found, ok := g.local.Links().Find(link.Index); ok && g.open() {
		if err := send(found.Port()); err != nil {
			g.Log.Debug("cannot send for DHCP", zap.String("interface", link.Name), zap.Error(err))
		}
	}
}
