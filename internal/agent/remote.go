//go:build linux

package agent

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"purelb/announcer"
	"purelb/bgp"
	"purelb/internal/base/health"
	"purelb/internal/model"
)

// remote is the state of the loop for remote addresses, which keeps them on the
// dummy interface and tells the BGP speaker. It shares nothing with the local
// loop that could make that one wait.
type remote struct {
	Options
	host        *announcer.Host
	speaker     *bgp.Speaker
	speakerLoop *health.Loop
	status      *bgpStatusWriter
	inbox       *inbox
	store       *store
	metrics     *metrics

	// The local loop sets these three. subnets is nil until it has chosen its links.
	subnets atomic.Pointer[[]netip.Prefix]
	expired atomic.Pointer[[]string]
	leaving atomic.Bool
	// announced maps each address on the dummy interface to its Services, for scrapes.
	announced sync.Map

	// view is nil until every cache has been read.
	view *remoteView
	// synced is set once every Service has been placed. Until then nothing that
	// the last agent left is taken away.
	synced bool
	queue  keyQueue
	// addrs lists the remote addresses of each Service, and sharers the reverse.
	addrs   map[string][]netip.Addr
	sharers map[netip.Addr][]string
	// undecided holds the addresses that wait for their other Services, or the endpoints, to be read.
	undecided map[netip.Addr]bool
	held      map[netip.Addr]*routed

	dummy   dummyLink
	peering peering
	unsaved bool
	saveAt  time.Time
}

// routed is how this node draws traffic for an address. It never changes.
type routed struct {
	// Bits is its prefix length on the dummy interface.
	Bits int `json:"bits"`
	// RouteOnly keeps it off the interface. One node answers ARP for it, and
	// every node that had it on any interface would too.
	RouteOnly bool        `json:"routeOnly,omitempty"`
	Routes    []bgp.Route `json:"routes,omitempty"`
}

// remoteRecord is the state file's section for remote addresses.
type remoteRecord struct {
	Link    string                 `json:"link,omitempty"`
	Options model.AddressOptions   `json:"options"`
	Held    map[netip.Addr]*routed `json:"held,omitempty"`
	// BGP has the passwords, without which no session could outlive a restart
	// during an API outage. Only the agent's user can read the file.
	BGP *bgp.Config `json:"bgp,omitempty"`
}

func newRemote(opts Options, store *store, m *metrics) (*remote, error) {
	host, err := announcer.Open()
	if err != nil {
		return nil, err
	}
	r := &remote{
		Options: opts, host: host, store: store, metrics: m, inbox: newInbox(), status: newBGPStatusWriter(opts),
		addrs: map[string][]netip.Addr{}, sharers: map[netip.Addr][]string{}, undecided: map[netip.Addr]bool{}, held: map[netip.Addr]*routed{},
	}
	r.expired.Store(new([]string))
	saved := store.loaded.Remote
	r.recall(saved)
	r.speakerLoop = opts.Health.Loop("bgp", 2*time.Minute)
	r.speakerLoop.Ready()
	r.speaker, err = bgp.Start(bgp.Options{
		Log: opts.Log, Metrics: opts.Metrics, Report: r.status.setSpeaker,
		Beat:     r.speakerLoop.Beat,
		Resume:   saved.BGP != nil || len(r.held) > 0,
		Exported: store.loaded.Exported,
		Remember: func(routes []bgp.KernelRoute) { store.update(func(all *record) { all.Exported = routes }) },
	})
	if err != nil {
		host.Close()
		return nil, err
	}
	for addr, h := range r.held {
		r.announce(addr, h)
	}
	if r.peering.current = saved.BGP; saved.BGP != nil {
		r.speaker.Configure(saved.BGP)
	}
	opts.Metrics.MustRegister(r)
	return r, nil
}

// run works until ctx ends, and leaves everything in place for the next agent.
func (r *remote) run(ctx context.Context) {
	beat := r.Health.Loop("remote", time.Minute)
	defer beat.Stop()
	defer r.host.Close()
	var workers sync.WaitGroup
	workers.Go(func() { r.status.run(ctx) })
	workers.Go(func() {
		if r.AwaitCluster(ctx) {
			r.inbox.follow(ctx, r.Cluster, r.Config)
		}
	})
	beat.Ready()
	timer := time.NewTimer(0)
	defer timer.Stop()
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-timer.C:
		case <-r.inbox.wake:
		case <-r.host.Changed():
			r.dummy.hint()
		}
		timer.Reset(time.Until(r.turn(ctx, time.Now())))
		beat.Beat()
	}
	r.turn(ctx, time.Now()) // A hand-over may have come with the order to stop.
	r.save(time.Now())
	r.renewAll()
	r.speaker.Close()
	r.speakerLoop.Stop()
	workers.Wait()
}

// turn does what is due, and returns when to turn again.
func (r *remote) turn(ctx context.Context, now time.Time) time.Time {
	if r.leaving.Load() {
		r.withdrawAll()
	} else if r.subnets.Load() != nil {
		r.absorb(ctx, now)
	}
	r.tendDummy(now)
	next := earliest(r.dummy.readAt, r.dummy.renewals.next(), r.peering.waitUntil)
	if r.unsaved && now.Before(r.saveAt) {
		return earliest(next, r.saveAt)
	} else if r.unsaved {
		r.save(now)
	}
	return next
}

// absorb acts on what the API server has said since the last turn.
func (r *remote) absorb(ctx context.Context, now time.Time) {
	news, ok := r.inbox.take()
	if !ok {
		return
	}
	changed := r.refreshView(news)
	r.queue.add(news.services...)
	for key, ok := r.queue.take(); ok; key, ok = r.queue.take() {
		r.placeService(key)
	}
	if !r.synced {
		for addr := range r.undecided {
			r.placeAddress(addr)
		}
	}
	if !r.synced && len(r.undecided) == 0 {
		r.synced, changed = true, true
		for addr := range r.held {
			r.placeAddress(addr)
		}
		r.dummy.readAt = now
	}
	// Only now, so that a resumed session's End-of-RIB follows every route.
	if r.synced {
		r.configureBGP(ctx, now, changed)
	}
}

// setSubnets is called by the local loop, with the subnets in which it can announce.
func (r *remote) setSubnets(subnets []netip.Prefix) {
	if old := r.subnets.Load(); old == nil || !slices.Equal(*old, subnets) {
		r.subnets.Store(&subnets)
		r.inbox.wake.Notify()
	}
}

// setExpired is called by the local loop, with the nodes whose Leases have run out.
func (r *remote) setExpired(nodes []string) {
	if !slices.Equal(*r.expired.Load(), nodes) {
		r.expired.Store(&nodes)
		r.inbox.wake.Notify()
	}
}

// leave is called by the local loop when the host is shutting down.
func (r *remote) leave() {
	r.leaving.Store(true)
	r.inbox.wake.Notify()
}

// withdrawAll ends the sessions with a NOTIFICATION, so that no peer keeps our
// routes for a restart that is not coming.
func (r *remote) withdrawAll() {
	r.peering.waitUntil = time.Time{}
	if r.peering.current != nil {
		r.peering.current, r.unsaved = nil, true
		r.speaker.Configure(nil)
	}
	for addr := range r.held {
		r.set(addr, nil)
	}
}

// set makes this node draw traffic for addr as h says, or with nil stop.
func (r *remote) set(addr netip.Addr, h *routed) {
	r.unsaved = true
	if h == nil {
		delete(r.held, addr)
		r.announced.Delete(addr)
	} else {
		r.held[addr] = h
	}
	r.announce(addr, h)
	if h == nil || h.RouteOnly {
		r.takeOff(addr)
	} else {
		r.putOn(addr, h)
	}
}

func (r *remote) announce(addr netip.Addr, h *routed) {
	if h == nil {
		r.speaker.Announce(addr, nil)
	} else {
		r.speaker.Announce(addr, &bgp.Announcement{Interface: r.dummy.name, Bits: h.Bits, Routes: h.Routes})
	}
}

// recall takes over what the last agent of this boot left, without the API server.
func (r *remote) recall(saved remoteRecord) {
	r.dummy.name, r.dummy.options = saved.Link, saved.Options
	links, err := r.host.Read()
	if err != nil {
		r.Log.Warn("cannot read the node's interfaces", zap.Error(err))
	}
	for _, l := range links {
		// Without a record, the link is one that we made, or PureLB's with our addresses on it.
		inherited := l.Name == model.DefaultAgent().DummyInterface && slices.ContainsFunc(l.Addresses, func(a announcer.Address) bool { return a.Ours })
		if l.Name != saved.Link && (saved.Link != "" || !l.Created && !inherited) {
			continue
		}
		r.dummy.name, r.dummy.index = l.Name, l.Index
		for _, a := range l.Addresses {
			if addr := a.Prefix.Addr(); a.Ours || saved.Held[addr] != nil && r.host.Adopt(l.Index, addr) {
				r.held[addr] = &routed{Bits: a.Prefix.Bits()}
			}
		}
	}
	maps.Copy(r.held, saved.Held)
}

func (r *remote) save(now time.Time) {
	saved := remoteRecord{Link: r.dummy.name, Options: r.dummy.options, Held: maps.Clone(r.held), BGP: r.peering.current}
	r.store.update(func(all *record) { all.Remote = saved })
	// The pause grows with the file, so that a change costs the same at any size.
	r.unsaved, r.saveAt = false, now.Add(100*time.Millisecond+time.Duration(len(r.held))*time.Millisecond)
}

// Describe describes nothing, since the local loop has described the one metric.
func (r *remote) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (r *remote) Collect(ch chan<- prometheus.Metric) {
	for addr, services := range r.announced.Range {
		for _, key := range services.([]string) {
			ch <- prometheus.MustNewConstMetric(announcedDesc, prometheus.GaugeValue, 1, key, r.Node, addr.(netip.Addr).String())
		}
	}
}
