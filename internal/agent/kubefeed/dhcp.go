//go:build linux

package kubefeed

import (
	"net/netip"
	"slices"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"

	"purelb/announcer"
	"purelb/dhcp"
	"purelb/internal/agent/local"
	"purelb/internal/agent/state"
	"purelb/internal/base/ether"
	"purelb/internal/base/timers"
	"purelb/internal/model/marks"
)

// dhcpHost is the [dhcp.Host] that joins the node's DHCP client to the Services, the local loop and the wire. It runs at the end of the
// loop's turns and never blocks, so a failover waits for none of it.
type dhcpHost struct {
	common
	view   *clusterView
	local  *local.Loop
	store  *state.Store
	client *dhcp.Client
	writer *dhcpWriter
	// wire is nil until there is a record.
	wire *announcer.Wire
	// byService and byKey hold the records that the Services carry.
	byService map[string][]dhcp.Record
	byKey     map[dhcp.Key]map[string]dhcp.Record

	// due is set when something has happened that may call for a step before stepAt.
	due    bool
	stepAt time.Time
	saves  state.Pacer
}

func newDHCPHost(c common, view *clusterView, loop *local.Loop, store *state.Store, saved []dhcp.Record) *dhcpHost {
	h := &dhcpHost{
		common: c, view: view, local: loop, store: store, byService: map[string][]dhcp.Record{}, byKey: map[dhcp.Key]map[string]dhcp.Record{},
		writer: &dhcpWriter{common: c, queue: newServiceQueue(), own: map[dhcp.Key]dhcp.Record{}},
	}
	h.client = dhcp.NewClient(c.Node, h)
	for _, r := range saved {
		h.client.Set(r)
	}
	return h
}

// setService takes in a version of a Service, which is nil if that is gone.
func (h *dhcpHost) setService(key string, svc *corev1.Service) {
	before, after := h.byService[key], marks.ReadDHCP(svc)
	if len(before)+len(after) == 0 {
		return
	}
	delete(h.byService, key)
	for _, r := range before {
		delete(h.byKey[r.Key], key)
	}
	for _, r := range after {
		if h.byKey[r.Key] == nil {
			h.byKey[r.Key] = map[string]dhcp.Record{}
		}
		h.byService[key], h.byKey[r.Key][key] = after, r
	}
	for _, r := range slices.Concat(after, before) {
		newest := h.byKey[r.Key][key]
		for _, other := range h.byKey[r.Key] {
			if other.Supersedes(newest) {
				newest = other
			}
		}
		if len(h.byKey[r.Key]) > 0 {
			h.client.Set(newest)
			continue
		}
		delete(h.byKey, r.Key)
		if !h.local.Starting() {
			h.client.Drop(time.Now(), r.Key)
		}
	}
	h.writer.queue.Add(key)
	h.due = true
}

// finishStartup drops the leases whose Services went while no agent ran.
func (h *dhcpHost) finishStartup() {
	for _, r := range h.writer.records() {
		if len(h.byKey[r.Key]) == 0 {
			h.client.Drop(time.Now(), r.Key)
		}
	}
	h.due = true
}

// turn does what is due, and returns when to turn again; zero for never.
func (h *dhcpHost) turn(now time.Time) time.Time {
	if h.wire != nil {
		h.wire.Receive(func(p ether.Packet) {
			switch p.Kind {
			case ether.DHCPReply:
				h.client.Receive(now, p.Link, p.MAC, p.Payload)
				h.due = true
			case ether.Answer, ether.Announcement:
				h.due = h.client.Answered(p.Link, p.Addr) || h.due
			}
		})
	}
	if h.due || !h.stepAt.IsZero() && !now.Before(h.stepAt) {
		h.due, h.stepAt = false, h.client.Step(now)
		h.metrics.dhcpOverdue.Set(float64(h.client.Overdue()))
	}
	return timers.Earliest(h.stepAt, h.saves.SaveIfDue(len(h.writer.own), func() {
		h.store.Update(func(r *state.Record) { r.DHCP = h.writer.records() })
	}))
}

func (h *dhcpHost) Changed(before, after dhcp.Record) {
	h.due, h.saves.Unsaved = true, true
	h.open()
	h.writer.set(before.Key, after)
	var services []string
	for key := range h.byKey[after.Key] {
		services = append(services, key)
		h.writer.queue.Add(key)
	}
	addr := after.Lease.Addr
	if before.Ended != "" && after.Ended == "" {
		h.local.Withhold(before.Lease.Addr, false)
	}
	fields := []zap.Field{zap.Stringer("address", addr), zap.String("identity", after.Identity), zap.Stringer("server", after.Lease.Server)}
	switch {
	case after.Ended != "" && before.Ended == "":
		h.Log.Warn("a DHCP lease "+string(after.Ended)+"; not announcing its address", fields...)
		h.local.Withhold(addr, true)
	case before.Identity == "": // The record is new to this agent, so nothing in it has changed.
	case after.Problem != "" && after.Problem != before.Problem:
		h.Log.Warn("trouble with DHCP", zap.String("identity", after.Identity), zap.String("problem", after.Problem))
		if after.Bound() {
			h.warnServices(services, addr, marks.ReasonNotRenewed, after.Problem)
		}
	case after.Lease.By == h.Node && after.Lease.Version != before.Lease.Version:
		h.Log.Debug("got a DHCP lease", append(fields, zap.Time("expires", after.Lease.Expires))...)
		if after.UseNodeMAC && before.Lease.By != h.Node && h.Holds(addr) {
			h.local.Election.Reannounce(time.Now(), addr) // Until now, ARP inspection dropped what this node announced.
			h.local.Wake.Notify()
		}
	}
}

// open opens the wire if that is still to do, and reports whether the wire is usable.
func (h *dhcpHost) open() bool {
	if h.wire == nil {
		var err error
		h.wire, err = announcer.OpenDHCPWire(h.local.Wake)
		if err != nil {
			h.Log.Error("cannot use DHCP", zap.Error(err))
		}
	}
	return h.wire != nil
}

func (h *dhcpHost) Link(r dhcp.Record) (dhcp.Link, error) { return h.local.Links().ForDHCP(r) }

func (h *dhcpHost) Holds(addr netip.Addr) bool { return h.local.HeldOn(addr) != "" }

func (h *dhcpHost) Owner(addr netip.Addr) string {
	switch {
	case slices.Contains(h.local.Links().Own, addr):
		return h.Node
	case h.view.table == nil:
		return ""
	}
	return h.view.table.OwnerOf(addr)
}

func (h *dhcpHost) Used(addr netip.Addr) bool {
	if h.view.table == nil {
		return false
	}
	pool, _ := h.view.cfg.Find(addr)
	return pool != nil || len(h.view.table.Sharers(addr)) > 0
}

func (h *dhcpHost) Send(link dhcp.Link, d dhcp.Datagram) {
	h.metrics.dhcpSent.WithLabelValues(d.Type).Inc()
	h.onLink(link, func(port announcer.Port) error { return h.wire.SendDHCP(port, d.From, d.To, d.Via, d.Payload) })
}

func (h *dhcpHost) Probe(link dhcp.Link, addr netip.Addr) {
	h.onLink(link, func(port announcer.Port) error { return h.wire.Probe(port, addr, [6]byte{}) })
}

// onLink treats a packet that cannot be sent as one that is lost.
func (h *dhcpHost) onLink(link dhcp.Link, send func(announcer.Port) error) {
	if found, ok := h.local.Links().Find(link.Index); ok && h.open() {
		if err := send(found.Port()); err != nil {
			h.Log.Debug("cannot send for DHCP", zap.String("interface", link.Name), zap.Error(err))
		}
	}
}
