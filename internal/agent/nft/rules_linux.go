package nft

import (
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/nftables"
	"github.com/mdlayher/netlink"

	"purelb/announcer"
	"purelb/internal/agent/nft/ring"
	"purelb/internal/base"
	"purelb/internal/base/wake"
)

// Options are what [Open] needs.
type Options struct {
	Node string
	// ProtectHostPorts turns the filter on. Without it, a filter that an earlier process left is removed.
	ProtectHostPorts bool
}

// Rules keeps all our tables. Any goroutine may call its methods. A kernel that refuses a table costs only that
// table's job: the Report says so, and Rules tries again.
type Rules struct {
	report atomic.Pointer[Report]

	options Options
	updates wake.Mailbox[[]update]
	// othersChanged asks for other programs' rules to be read again.
	othersChanged wake.Signal
	listener      *netlink.Conn // nil without nftables
	messages      chan received
	readers       sync.WaitGroup

	// mu guards the rest.
	mu       sync.Mutex
	kernel   kernel
	services map[netip.Addr][]Port
	// ownPorts has the node's own ports that answer on an address.
	ownPorts map[netip.Addr][]Port
	// copies counts the links on which each address is ours.
	copies     map[netip.Addr]int
	peersKnown bool
	whyNotKeep string
	// others is nil until it has been read.
	others      *[len(families)]otherRules
	filter      *filter
	bypasses    [len(families)]*hostPortBypass
	bypassesDue bool
	rings       [len(families)]*rings
	withheld    [len(families)]*withheld
	replies     *table
	arp         *table
}

func newRules(options Options) *Rules {
	r := &Rules{
		options: options, updates: wake.Mailbox[[]update]{Signal: wake.NewSignal()}, othersChanged: wake.NewSignal(), messages: make(chan received, 256),
		services: map[netip.Addr][]Port{}, ownPorts: map[netip.Addr][]Port{}, copies: map[netip.Addr]int{}, filter: newFilter(),
		replies: newTable(nftables.TableFamilyINet, "purelb-replies"), arp: newTable(nftables.TableFamilyARP, "purelb-replies"),
	}
	r.report.Store(&Report{})
	for i, f := range families {
		r.bypasses[i], r.withheld[i] = newHostPortBypass(f), newWithheld(f)
		r.rings[i] = &rings{strays: newStrays(f), node: options.Node, byLink: map[int]*ring.Ring{}}
	}
	return r
}

func (r *Rules) tables() []*table {
	return []*table{
		r.filter.table, r.bypasses[0].table, r.bypasses[1].table, r.withheld[0].table, r.withheld[1].table,
		r.rings[0].table, r.rings[1].table, r.replies, r.arp,
	}
}

// Open reads what the last process left, and changes nothing yet. Call [Rules.Run], and in the end [Rules.Close].
func Open(options Options) *Rules {
	r := newRules(options)
	r.listener = listenForChanges()
	r.kernel.try(func(conn *nftables.Conn) {
		r.filter.adopt(conn, time.Now())
		for _, each := range r.rings {
			each.adopt(conn, time.Now())
		}
		for _, each := range r.withheld {
			each.adopt(conn, time.Now())
		}
	})
	if options.ProtectHostPorts {
		r.filter.enable()
	} else {
		r.filter.setChains()
	}
	return r
}

// Close writes what is left. The tables stay.
func (r *Rules) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.filter.sync(&r.kernel, time.Now())
	r.kernel.close()
	for _, each := range r.rings {
		if each.socket != nil {
			each.socket.Close()
		}
	}
	r.readers.Wait()
}

// Remove deletes all our tables, and reports whether there was one.
func Remove() (removed bool, err error) {
	var k kernel
	defer k.close()
	for _, t := range newRules(Options{}).tables() {
		k.try(func(conn *nftables.Conn) {
			removed = removed || t.exists(conn)
			err = errors.Join(err, t.delete(conn))
		})
	}
	return removed, err
}

// nodeAddresses returns every address on the node's links.
func nodeAddresses() map[netip.Addr]bool {
	found := map[netip.Addr]bool{}
	addrs, _ := net.InterfaceAddrs() // It fails only without netlink, and then so does the agent.
	for _, a := range addrs {
		found[addressOf(a)] = true
	}
	return found
}

func addressOf(onLink net.Addr) netip.Addr {
	prefix, _ := netip.ParsePrefix(onLink.String()) // A link's address is always in this form.
	return prefix.Addr()
}

// update changes what the tables should hold, and writes nothing. It runs with mu held.
type update func(now time.Time)

// enqueue never waits for the kernel.
func (r *Rules) enqueue(u update) {
	r.updates.Post(func(queue *[]update) { *queue = append(*queue, u) })
}

func (r *Rules) runQueue(now time.Time) {
	for _, u := range r.updates.Take() {
		u(now)
	}
}

// SetPorts gives a service address's ports, whether or not this node has the address. No ports means that no
// Service has it. It never blocks, and it keeps the slice.
func (r *Rules) SetPorts(addr netip.Addr, ports []Port) {
	r.enqueue(func(time.Time) {
		r.filter.setPorts(addr, r.services[addr], slices.Concat(ports, r.ownPorts[addr]))
		r.bypassesDue = true
		services := r.rings[familyOf(addr)].services
		if len(ports) > 0 {
			r.services[addr] = ports
			services.put(addressKey(addr), plain)
		} else {
			delete(r.services, addr)
			services.remove(addressKey(addr))
		}
	})
}

// OpenOwnPorts lets TCP ports of the node itself answer on an address, beside any Service's. Their connections end
// when the address moves, since the sockets stay behind. No ports undoes it. It never blocks.
func (r *Rules) OpenOwnPorts(addr netip.Addr, numbers []uint16) {
	ports := base.Map(numbers, func(n uint16) Port { return Port{Protocol: TCP, Number: n} })
	r.enqueue(func(time.Time) {
		before := r.ownPorts[addr]
		r.ownPorts[addr] = ports
		r.filter.setPorts(addr, before, slices.Concat(ports, r.services[addr]))
		r.filter.ownPorts[familyOf(addr)].setPorts(addr, before, ports)
		r.rings[familyOf(addr)].ownPorts.setPorts(addr, before, ports)
	})
}

// WithholdPorts keeps kube-proxy from diverting these ports of the nodes' own addresses, and no others. It never blocks.
func (r *Rules) WithholdPorts(ports map[netip.Addr][]Port) {
	r.enqueue(func(time.Time) {
		for _, each := range r.withheld {
			each.update(ports)
		}
	})
}

// Synced says that SetPorts and WithholdPorts have been told of every Service. Until then, the last process's ports stay.
func (r *Rules) Synced() {
	r.enqueue(func(now time.Time) {
		r.filter.allPortsGiven(now)
		for _, each := range r.rings {
			each.services.dropAdopted()
			each.ownPorts.dropAdopted()
		}
		for _, each := range r.withheld {
			if !each.told {
				each.update(nil)
			}
		}
	})
}

// SetPeers lists each other node once for each link and family that it shares with this one. whyNotKeep is empty
// if connections are to be kept. Until the first call, the last process's rings stay. It never blocks.
func (r *Rules) SetPeers(whyNotKeep string, peers []ring.Peer) {
	r.enqueue(func(now time.Time) {
		r.peersKnown, r.whyNotKeep = true, whyNotKeep
		for _, each := range r.rings {
			each.setPeers(now, peers)
		}
	})
}

// SetReplyRoutes has the connections of these routes marked. Until the first call, the last process's rules stay. It never blocks.
func (r *Rules) SetReplyRoutes(routes []announcer.ReplyRoute) {
	r.enqueue(func(time.Time) {
		r.replies.setChains(replyChains(routes)...)
		r.arp.setChains(arpChains(routes)...)
	})
}

// ProxyStarted says that kube-proxy has begun to work, of which legacy iptables gives no notice. It never blocks.
func (r *Rules) ProxyStarted() { r.othersChanged.Notify() }

// Report never blocks.
func (r *Rules) Report() Report { return *r.report.Load() }

// Guard filters addresses that are about to be put on a link or renewed, unless the kernel refuses, or their ports
// are not known yet. valid is their lifetime, or 0 if they are permanent. [GuardedHost.Put] calls it for each
// address. Calling it first for many at once saves a write for each.
func (r *Rules) Guard(valid time.Duration, addrs ...netip.Addr) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now, urgent := time.Now(), false
	r.runQueue(now)
	for _, addr := range addrs {
		urgent = r.filter.guard(now, addr, valid) || urgent
	}
	if urgent && r.options.ProtectHostPorts {
		r.filter.syncNow(&r.kernel, now)
	}
	r.updates.Notify()
}

// countCopies counts the links on which an address is ours. When it has left the last, it is no longer filtered.
func (r *Rules) countCopies(addr netip.Addr, change int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.copies[addr] += change
	if r.copies[addr] <= 0 {
		delete(r.copies, addr)
		r.filter.release(addr)
		r.updates.Notify()
	}
}
