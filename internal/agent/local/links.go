//go:build linux

package local

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"time"

	"go.uber.org/zap"

	"purelb/announcer"
	"purelb/election"
	"purelb/internal/placement"
)

const (
	// maxOtherLinks bounds the MACs that the Lease lists beside those of its subnets.
	maxOtherLinks = 64
	// linkLocalWait is how long after its carrier a link may get its link-local address.
	linkLocalWait = 3 * time.Second
)

// links is what the loop knows of the node's links. The maps are by link index.
type links struct {
	placement.Links
	names map[int]string
	// ports has the usable links only.
	ports   map[int]announcer.Port
	ownMACs map[[6]byte]bool
	// wasDefault holds the links that have had the default route since boot. One that loses
	// the route, to an LTE fallback or while DHCP renews, still reaches its LAN.
	wasDefault map[int]bool
	history    map[int]linkHistory
}

// linkHistory is what the loop remembers of a link from one listing to the next.
type linkHistory struct {
	carrier bool
	// carrierSince is zero for a carrier that was there at the start.
	carrierSince time.Time
	// linkLocal is the last link-local address that the link has had.
	linkLocal netip.Addr
}

// Links returns the node's links as last read.
func (l *Loop) Links() placement.Links { return l.links.Links }

// Settings returns the node's settings: those of the last agent, until a source gives them.
func (l *Loop) Settings() placement.Settings { return l.settings }

// Configure applies the node's settings.
func (l *Loop) Configure(settings placement.Settings) {
	l.settings, l.saves.Unsaved = settings, true
	ipv4 := placement.KernelOptions(settings.Local)
	// Flannel and Cilium pass over a deprecated address when they look for the node's own.
	ipv4.Deprecated = ipv4.Preferred == 0
	ipv6 := ipv4
	ipv6.Deprecated = true // The node must not pick a service address as the source of its own traffic.
	l.keeper.SetOptions(ipv4, ipv6)
	timing := election.Settings{
		ProbeInterval: settings.ProbeInterval, MayHurry: settings.MayHurry, MaxARPRate: settings.MaxARPRate,
		InitialDelay: settings.GARP.InitialDelay, RoundInterval: settings.GARP.Interval,
	}
	if settings.GARP.Enabled {
		timing.Rounds = settings.GARP.Count
	}
	l.Election.Configure(time.Now(), timing)
	l.chooseLinks()
}

// rereadLinks reports whether the kernel could be read.
func (l *Loop) rereadLinks() bool {
	if err := l.readLinks(); err != nil {
		l.opts.Log.Warn("cannot read the node's interfaces; trying again", zap.Error(err))
		return false
	}
	l.chooseLinks()
	return true
}

func (l *Loop) readLinks() error {
	// Nothing tells us when a sysctl changes, so we also read unprompted: the longer the listing, the less often.
	all, err := l.keeper.ReadLinks(min(5*time.Second+time.Duration(l.Election.Held())*30*time.Millisecond, time.Minute))
	if err != nil {
		return err
	}
	known, before := &l.links, l.links
	known.All, known.names, known.ownMACs, known.wasDefault, known.history = all, map[int]string{}, map[[6]byte]bool{}, map[int]bool{}, map[int]linkHistory{}
	for _, link := range all {
		known.names[link.Index], known.ownMACs[link.MAC] = link.Name, true
		if before.wasDefault[link.Index] || link.Default {
			known.wasDefault[link.Index] = true
		}
		h := before.history[link.Index]
		if link.Carrier && !h.carrier && before.history != nil {
			h.carrierSince = time.Now()
		}
		known.history[link.Index] = linkHistory{link.Carrier, h.carrierSince, cmp.Or(link.LinkLocal(), h.linkLocal)}
	}
	return nil
}

// chooseLinks works out where local addresses may go, and tells the machine.
func (l *Loop) chooseLinks() {
	known, before := &l.links, l.links.Links
	l.settings.ControlPlane = l.controlPlane
	known.Links, known.ports = l.settings.Links(known.All, known.wasDefault), map[int]announcer.Port{}
	changed := !known.SameUsable(before)
	var specs []election.Link
	for _, link := range known.Usable {
		known.ports[link.Index] = link.Port()
		specs = append(specs, l.electionLink(link))
		if changed {
			l.opts.Log.Info("local addresses may use this interface", zap.String("interface", link.Name), zap.Stringers("addresses", link.Own))
		}
	}
	for _, link := range known.All {
		if _, usable := known.ports[link.Index]; !usable && link.External() && len(specs) < len(known.Usable)+maxOtherLinks {
			specs = append(specs, election.Link{Index: link.Index, Name: link.Name, MAC: link.MAC})
		}
	}
	l.keeper.Follow(slices.Collect(maps.Keys(known.ports))...)
	l.Election.SetLinks(time.Now(), specs)
	l.saves.Unsaved = l.saves.Unsaved || changed
	l.emit(Event{Kind: LinksRead})
}

func (l *Loop) electionLink(link placement.Link) election.Link {
	spec := election.Link{
		Index: link.Index, Name: link.Name, MAC: link.MAC, Carrier: link.Carrier, Addrs: link.Own, AnswersAll: l.links.All.AnswersForAll(link.Link),
		Named: link.Named, Bare: link.Bare, LinkLocal: link.LinkLocal(), Gateway: link.Gateway,
	}
	if len(link.Gateways) > 0 { // A default route's gateway comes before a range's.
		spec.Gateway = slices.MinFunc(link.Gateways, netip.Addr.Compare) // IPv4 sorts first.
	}
	// Without a link-local address Leases would decide for a moment, on every node, and move addresses.
	history := l.links.history[link.Index]
	if until := history.carrierSince.Add(linkLocalWait); link.Carrier && !spec.LinkLocal.IsValid() && time.Now().Before(until) {
		spec.Bare, spec.LinkLocal = nil, history.linkLocal
		l.keeper.ReadBy(until)
	}
	return spec
}
