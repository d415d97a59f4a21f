//go:build linux

package local

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"go.uber.org/zap"

	"purelb/announcer"
	"purelb/election"
	"purelb/internal/placement"
)

// maxOtherLinks bounds the MACs that the Lease lists beside those of its subnets.
const maxOtherLinks = 64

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

// Links returns the node's links as last read.
func (l *Loop) Links() placement.Links { return l.links.Links }

// Settings returns the node's settings: those of the last agent, until a source gives them.
func (l *Loop) Settings() placement.Settings { return l.settings }

// Configure applies the node's settings.
func (l *Loop) Configure(settings placement.Settings) {
	l.settings, l.unsaved = settings, true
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
	k, wasDefault := &l.links, l.links.wasDefault
	k.All, k.names, k.ownMACs, k.wasDefault = all, map[int]string{}, map[[6]byte]bool{}, map[int]bool{}
	for _, link := range all {
		k.names[link.Index], k.ownMACs[link.MAC] = link.Name, true
		if wasDefault[link.Index] || link.Default {
			k.wasDefault[link.Index] = true
		}
	}
	k.updateHistory()
	return nil
}

// chooseLinks works out where local addresses may go, and tells the machine.
func (l *Loop) chooseLinks() {
	k, before := &l.links, l.links.Links
	l.settings.ControlPlane = l.controlPlane
	k.Links, k.ports = l.settings.Links(k.All, k.wasDefault), map[int]announcer.Port{}
	changed := !k.SameUsable(before)
	var told []election.Link
	for _, link := range k.Usable {
		k.ports[link.Index] = link.Port()
		told = append(told, election.Link{
			Index: link.Index, Name: link.Name, MAC: link.MAC, Carrier: link.Carrier, Addrs: link.Own,
			Gateway: gateway(link.Link), AnswersAll: k.All.AnswersForAll(link.Link),
		})
		l.addBareSubnets(&told[len(told)-1], link)
		if changed {
			l.opts.Log.Info("local addresses may use this interface", zap.String("interface", link.Name), zap.Stringers("addresses", link.Own))
		}
	}
	for _, link := range k.All {
		if _, usable := k.ports[link.Index]; !usable && link.External() && len(told) < len(k.Usable)+maxOtherLinks {
			told = append(told, election.Link{Index: link.Index, Name: link.Name, MAC: link.MAC})
		}
	}
	l.keeper.Follow(slices.Collect(maps.Keys(k.ports))...)
	l.Election.SetLinks(time.Now(), told)
	l.unsaved = l.unsaved || changed
	l.emit(Event{Kind: LinksRead})
}

func gateway(link *announcer.Link) netip.Addr {
	if len(link.Gateways) == 0 {
		return netip.Addr{}
	}
	return slices.MinFunc(link.Gateways, netip.Addr.Compare) // IPv4 sorts first.
}
