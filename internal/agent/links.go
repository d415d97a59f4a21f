//go:build linux

package agent

import (
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"time"

	"go.uber.org/zap"

	"purelb/announcer"
	"purelb/election"
	"purelb/internal/model"
)

// maxOtherLinks bounds the MACs that the Lease lists beside those of its subnets.
const maxOtherLinks = 64

// kernelView is what the loop knows of the node's links.
type kernelView struct {
	links announcer.Links
	macs  map[[6]byte]bool
	// usable holds the links that may carry local addresses, by index.
	usable map[int]*usableLink
	// told is what the machine was last told, most preferred link first.
	told []election.Link
	// own holds the node's own addresses, on any link that has neighbours.
	own map[netip.Addr]bool
	// recalled names the links to use until the configuration is known.
	recalled []string
	// wasDefault holds the links that have had the default route since boot. One that loses
	// it, to an LTE fallback or while DHCP renews, still reaches its LAN.
	wasDefault map[int]bool

	readAt, lastRead time.Time
	readTook         time.Duration
}

type usableLink struct {
	*announcer.Link
	port announcer.Port
	own  []netip.Prefix
	// chosen is set if the node's settings select the link. If not, a pool does.
	chosen bool
}

func (l *usableLink) contains(addr netip.Addr) bool {
	return slices.ContainsFunc(l.own, func(p netip.Prefix) bool { return p.Contains(addr) })
}

// hint brings the next read forward, but keeps reading to a tenth of our time.
func (k *kernelView) hint() {
	k.readAt = earliest(k.readAt, k.lastRead.Add(min(max(10*k.readTook, 5*time.Millisecond), 250*time.Millisecond)))
}

func (k *kernelView) port(index int) announcer.Port {
	if l := k.usable[index]; l != nil {
		return l.port
	}
	return announcer.Port{}
}

func (k *kernelView) name(index int) string {
	if i := slices.IndexFunc(k.links, func(l announcer.Link) bool { return l.Index == index }); i >= 0 {
		return k.links[i].Name
	}
	return ""
}

// readKernel reads the links again if that is due, and reports whether it did.
func (a *agent) readKernel(now time.Time) bool {
	if now.Before(a.kernel.readAt) {
		return false
	}
	if err := a.readLinks(); err != nil {
		a.Log.Warn("cannot read the node's interfaces; trying again", zap.Error(err))
		a.kernel.readAt = now.Add(200 * time.Millisecond)
		return false
	}
	a.chooseLinks(time.Now())
	return true
}

func (a *agent) readLinks() error {
	k, start := &a.kernel, time.Now()
	links, err := a.host.Read()
	if err != nil {
		return err
	}
	k.links, k.lastRead, k.readTook = links, time.Now(), time.Since(start)
	// Nothing tells us when a sysctl changes, so we also read unprompted: the longer the listing, the less often.
	pause := 5*time.Second + time.Duration(len(a.holdings.byAddr))*30*time.Millisecond
	k.readAt = k.lastRead.Add(min(max(pause, 500*k.readTook), time.Minute))
	wasDefault := k.wasDefault
	k.macs, k.wasDefault = map[[6]byte]bool{}, map[int]bool{}
	for _, l := range links {
		k.macs[l.MAC] = true
		if wasDefault[l.Index] || l.Default {
			k.wasDefault[l.Index] = true
		}
	}
	return nil
}

// chooseLinks works out where local addresses may go, and tells the machine.
func (a *agent) chooseLinks(now time.Time) {
	k := &a.kernel
	before, told := k.usable, []election.Link{}
	k.usable = map[int]*usableLink{}
	chosen := k.links.Choose(a.choice())
	all := append(chosen, a.poolLinks()...)
	for i := range all {
		l := &usableLink{Link: &all[i], port: all[i].Port(), own: ownOn(&all[i], a.peers.ownAddresses), chosen: i < len(chosen)}
		if k.usable[l.Index] == nil && l.Name != a.settings.DummyInterface {
			k.usable[l.Index] = l
			told = append(told, election.Link{
				Index: l.Index, Name: l.Name, MAC: l.MAC, Carrier: l.Carrier, Addrs: l.own,
				Gateway: gateway(l.Link), AnswersAll: k.links.AnswersForAll(l.Link),
			})
		}
	}
	for _, l := range k.links {
		if k.usable[l.Index] == nil && l.External() && len(told) < len(k.usable)+maxOtherLinks {
			told = append(told, election.Link{Index: l.Index, Name: l.Name, MAC: l.MAC})
		}
	}
	a.host.Follow(slices.Collect(maps.Keys(k.usable))...)
	a.machine.SetLinks(now, told)
	k.told = told
	if a.cfg != nil {
		var subnets []netip.Prefix
		for _, l := range told {
			subnets = append(subnets, l.Addrs...)
		}
		a.remote.setSubnets(subnets)
	}
	if !maps.EqualFunc(before, k.usable, sameChoice) {
		a.logLinks()
		a.placeAll()
		a.reports.unsaved = true
	}
	a.findOwn()
	a.checkHost(all)
}

func sameChoice(x, y *usableLink) bool {
	return x.Name == y.Name && x.chosen == y.chosen && slices.Equal(x.own, y.own)
}

func (a *agent) logLinks() {
	for _, l := range a.kernel.told {
		if a.kernel.usable[l.Index] != nil {
			a.Log.Info("local addresses may use this interface", zap.String("interface", l.Name), zap.Stringers("addresses", l.Addrs))
		}
	}
}

var matchNothing = regexp.MustCompile(`^$`)

func (a *agent) choice() announcer.Choice {
	if a.cfg == nil {
		return announcer.Choice{Pattern: matchNothing, Names: a.kernel.recalled}
	}
	c := announcer.Choice{Pattern: a.settings.LocalInterface, Names: slices.Clone(a.settings.Interfaces), NodeAddresses: a.peers.ownAddresses}
	for _, l := range a.kernel.links {
		if c.Pattern == nil && a.kernel.wasDefault[l.Index] {
			c.Names = append(c.Names, l.Name)
		}
	}
	return c
}

// poolLinks returns the links that pools ask for, whatever the node's settings.
func (a *agent) poolLinks() announcer.Links {
	if a.cfg == nil {
		return nil
	}
	return PoolLinks(a.cfg, a.kernel.links, a.ownLabels(), a.peers.ownAddresses)
}

// PoolLinks returns those of a node's links that pools ask for. labels and listed are its Node's labels and addresses.
func PoolLinks(cfg *model.Config, links announcer.Links, labels map[string]string, listed []netip.Addr) announcer.Links {
	var names []string
	for _, pool := range cfg.Pools {
		for _, rule := range pool.Local {
			if !rule.Nodes.Match(labels) {
				continue
			}
			names = append(names, rule.Interfaces...)
			if rule.AnySubnet && len(rule.Interfaces) == 0 {
				names = append(names, linksReaching(pool, links, listed)...)
			}
		}
	}
	return links.Choose(announcer.Choice{Pattern: matchNothing, Names: names})
}

// linksReaching names the links on whose subnets a pool has addresses.
func linksReaching(pool *model.Pool, links announcer.Links, listed []netip.Addr) (names []string) {
	reaches := func(p netip.Prefix) bool {
		return slices.ContainsFunc(pool.Ranges, func(r model.Range) bool { return p.Contains(r.First) || r.Contains(p.Addr()) })
	}
	for _, l := range links {
		if l.External() && slices.ContainsFunc(ownOn(&l, listed), reaches) {
			names = append(names, l.Name)
		}
	}
	return names
}

func gateway(l *announcer.Link) netip.Addr {
	if len(l.Gateways) == 0 {
		return netip.Addr{}
	}
	return slices.MinFunc(l.Gateways, netip.Addr.Compare) // IPv4 sorts first.
}
