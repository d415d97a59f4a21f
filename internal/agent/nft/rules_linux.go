package nft

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/nftables"

	"purelb/announcer"
	"purelb/internal/agent/nft/ring"
	"purelb/internal/base"
	"purelb/internal/base/timers"
	"purelb/internal/base/wake"
)

// rereadOthers is the longest time between two readings of other programs' rules. Legacy iptables reports no changes.
const rereadOthers = 30 * time.Second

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
	wake    wake.Signal
	// othersChanged asks for other programs' rules to be read again.
	othersChanged wake.Signal
	listener      *changeListener // nil without nftables
	messages      chan received
	readers       sync.WaitGroup

	// inputMu guards input, and is never held while the kernel works.
	inputMu sync.Mutex
	input   input

	// mu guards the rest.
	mu       sync.Mutex
	kernel   kernel
	services map[netip.Addr][]Port
	// ownPorts has the node's own ports that answer on an address.
	ownPorts map[netip.Addr][]Port
	copies   map[netip.Addr]int
	synced   bool
	// whyNotKeep and others are nil until they are known.
	whyNotKeep      *string
	others          *[len(families)]otherRules
	filter          *filter
	bypasses        [len(families)]*hostPortBypass
	bypassesDue     bool
	rings           [len(families)]*rings
	replies, askers *table
}

// input is what has been given since the loop last looked.
type input struct {
	ports  map[netip.Addr][]Port
	synced bool
	// peers counts only with whyNotKeep.
	whyNotKeep  *string
	peers       []ring.Peer
	others      *[len(families)]otherRules
	changed     map[*table]bool
	replyRoutes *[]announcer.ReplyRoute
}

func newRules(options Options) *Rules {
	r := &Rules{
		options: options, wake: wake.NewSignal(), othersChanged: wake.NewSignal(), messages: make(chan received, 256),
		services: map[netip.Addr][]Port{}, ownPorts: map[netip.Addr][]Port{}, copies: map[netip.Addr]int{}, filter: newFilter(),
		replies: newTable(nftables.TableFamilyINet, "purelb-replies"), askers: newTable(nftables.TableFamilyARP, "purelb-replies"),
	}
	r.report.Store(&Report{})
	for i, f := range families {
		r.bypasses[i] = newHostPortBypass(f)
		r.rings[i] = &rings{strays: newStrays(f), node: options.Node, byLink: map[int]*ring.Ring{}}
	}
	return r
}

func (r *Rules) tables() []*table {
	return []*table{r.filter.table, r.bypasses[0].table, r.bypasses[1].table, r.rings[0].table, r.rings[1].table, r.replies, r.askers}
}

// Open reads what the last process left, and changes nothing yet. Call [Rules.Run], and in the end [Rules.Close].
func Open(options Options) *Rules {
	r := newRules(options)
	r.listener, _ = listenForChanges() // Without nftables, making the tables fails too, and that is reported.
	_ = r.kernel.do(func(conn *nftables.Conn) error {
		r.filter.adopt(conn, time.Now())
		for _, each := range r.rings {
			each.adopt(conn, time.Now())
		}
		return nil
	})
	if options.ProtectHostPorts {
		r.filter.enable()
	} else {
		r.filter.setChains()
	}
	return r
}

// nodeAddresses returns every address on the node's links.
func nodeAddresses() map[netip.Addr]bool {
	found := map[netip.Addr]bool{}
	addrs, _ := net.InterfaceAddrs() // It fails only without netlink, and then so does the agent.
	for _, a := range addrs {
		if prefix, err := netip.ParsePrefix(a.String()); err == nil {
			found[prefix.Addr()] = true
		}
	}
	return found
}

func (r *Rules) give(change func(*input)) {
	r.inputMu.Lock()
	defer r.inputMu.Unlock()
	change(&r.input)
	r.wake.Notify()
}

// SetPorts gives a service address's ports, whether or not this node has the address. No ports means that no
// Service has it. It never blocks, and it keeps the slice.
func (r *Rules) SetPorts(addr netip.Addr, ports []Port) {
	r.give(func(in *input) {
		if in.ports == nil {
			in.ports = map[netip.Addr][]Port{}
		}
		in.ports[addr] = ports
	})
}

// OpenOwnPorts lets TCP ports of the node itself answer on an address, beside any Service's. Their connections end
// when the address moves, since the sockets stay behind. No ports undoes it.
func (r *Rules) OpenOwnPorts(addr netip.Addr, numbers []uint16) {
	r.mu.Lock()
	defer r.mu.Unlock()
	ports := base.Map(numbers, func(n uint16) Port { return Port{Protocol: TCP, Number: n} })
	r.filter.setPorts(addr, r.ownPorts[addr], slices.Concat(ports, r.services[addr]))
	for _, own := range []*set{r.filter.ownPorts[familyOf(addr)], r.rings[familyOf(addr)].ownPorts} {
		for _, port := range r.ownPorts[addr] {
			own.remove(portKey(addr, port))
		}
		for _, port := range ports {
			own.put(portKey(addr, port), element{})
		}
	}
	r.ownPorts[addr] = ports
	r.wake.Notify()
}

// Synced says that SetPorts has been called for every service address. Until then, those of the last process stay.
func (r *Rules) Synced() { r.give(func(in *input) { in.synced = true }) }

// SetPeers lists each other node once for each link and family that it shares with this one. whyNotKeep is empty
// if connections are to be kept. Until the first call, the last process's rings stay. It never blocks.
func (r *Rules) SetPeers(whyNotKeep string, peers []ring.Peer) {
	r.give(func(in *input) { in.whyNotKeep, in.peers = &whyNotKeep, peers })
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
	r.takeInput(now)
	for _, addr := range addrs {
		urgent = r.filter.guard(now, addr, valid) || urgent
	}
	if urgent && r.options.ProtectHostPorts {
		r.filter.syncNow(&r.kernel, now)
	}
	r.wake.Notify()
}

// countCopies counts the links on which an address is ours. When it has left the last, it is no longer filtered.
func (r *Rules) countCopies(addr netip.Addr, change int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.copies[addr] += change
	if r.copies[addr] <= 0 {
		delete(r.copies, addr)
		r.filter.release(addr)
		r.wake.Notify()
	}
}

// Run keeps the tables in step until ctx ends. It notifies reported whenever the Report changes.
func (r *Rules) Run(ctx context.Context, reported wake.Signal) {
	var workers sync.WaitGroup
	defer workers.Wait()
	workers.Go(func() { r.followOthers(ctx) })
	if r.listener != nil {
		workers.Go(func() { r.listener.run(ctx, &r.kernel, r.noteChange) })
	}
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		var message *received
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		case <-r.wake:
		case m := <-r.messages:
			message = &m
		}
		next, report := r.step(message)
		timer.Reset(time.Until(next))
		if !reflect.DeepEqual(report, r.Report()) {
			r.report.Store(&report)
			reported.Notify()
		}
	}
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

func (r *Rules) noteChange(c change) {
	for _, t := range r.tables() {
		if c == (change{}) || c.family == t.Family && c.table == t.Name {
			r.give(func(in *input) {
				if in.changed == nil {
					in.changed = map[*table]bool{}
				}
				in.changed[t] = true
			})
		}
	}
	if c.concernsOtherRules() {
		r.othersChanged.Notify()
	}
}

// followOthers reads other programs' rules whenever they change. That can take long, so it has its own connection.
func (r *Rules) followOthers(ctx context.Context) {
	var k kernel
	defer k.close()
	for ctx.Err() == nil {
		start := time.Now()
		var others [len(families)]otherRules
		_ = k.do(func(conn *nftables.Conn) error { // Without nftables, nothing could be done about what they say.
			for i, f := range families {
				others[i] = readOtherRules(conn, f)
			}
			return nil
		})
		r.give(func(in *input) { in.others = &others })
		wake.Sleep(ctx, min(max(100*time.Millisecond, 50*time.Since(start)), rereadOthers))
		r.othersChanged.Wait(ctx, rereadOthers)
	}
}

// takeInput turns the input into what the tables should hold. It writes nothing.
func (r *Rules) takeInput(now time.Time) {
	r.inputMu.Lock()
	in := r.input
	r.input = input{}
	r.inputMu.Unlock()

	for addr, ports := range in.ports {
		r.filter.setPorts(addr, r.services[addr], slices.Concat(ports, r.ownPorts[addr]))
		services := r.rings[familyOf(addr)].services
		if len(ports) > 0 {
			r.services[addr] = ports
			services.put(addressKey(addr), element{})
		} else {
			delete(r.services, addr)
			services.remove(addressKey(addr))
		}
	}
	if in.synced && !r.synced {
		r.synced = true
		r.filter.allPortsGiven(now)
		for _, each := range r.rings {
			each.services.dropAdopted()
			each.ownPorts.dropAdopted()
		}
	}
	if in.whyNotKeep != nil {
		r.whyNotKeep = in.whyNotKeep
		for _, each := range r.rings {
			each.setPeers(now, in.peers)
		}
	}
	if in.replyRoutes != nil {
		r.replies.setChains(replyChains(*in.replyRoutes)...)
		r.askers.setChains(askerChains(*in.replyRoutes)...)
	}
	r.others = cmp.Or(in.others, r.others)
	r.bypassesDue = r.bypassesDue || len(in.ports) > 0 || in.synced || in.others != nil
	for t := range in.changed {
		t.changedByOthers(now)
	}
}

// step does all that is due, and returns when to step again.
func (r *Rules) step(message *received) (time.Time, Report) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	next := now.Add(time.Minute)
	r.takeInput(now)
	r.filter.sync(&r.kernel, now)
	r.replies.sync(&r.kernel, now)
	r.askers.sync(&r.kernel, now)
	if message != nil && r.rings[message.family].byLink[message.link] != nil {
		r.rings[message.family].byLink[message.link].Receive(now, message.Message)
	}
	if r.whyNotKeep != nil && r.others != nil {
		for i, each := range r.rings {
			r.listenToRing(i)
			next = timers.Earliest(next, each.step(&r.kernel, now, *r.whyNotKeep == "", r.others[i]))
		}
	}
	if r.synced && r.others != nil {
		for i, bypass := range r.bypasses {
			if r.bypassesDue {
				bypass.update(r.services, r.others[i])
			}
			bypass.sync(&r.kernel, now)
		}
		r.bypassesDue = false
	}
	for _, t := range r.tables() {
		next = timers.Earliest(next, t.nextRepair())
	}
	return next, r.makeReport(now)
}

// listenToRing opens a family's socket once it has a peer.
func (r *Rules) listenToRing(family int) {
	each := r.rings[family]
	if each.socket != nil || len(each.byLink) == 0 {
		return
	}
	each.socket, each.socketErr = ring.Listen(each.nfproto == nftables.TableFamilyIPv6)
	if socket := each.socket; socket != nil {
		r.readers.Go(func() {
			socket.Receive(func(link int, m ring.Message) {
				select {
				case r.messages <- received{family, link, m}:
				default: // The peer asks again.
				}
			})
		})
	}
}

func (r *Rules) makeReport(now time.Time) (report Report) {
	if r.options.ProtectHostPorts && r.filter.err != nil {
		report.Unfiltered = r.filter.err.Error()
	}
	if r.replies.err != nil {
		report.Unmarked = r.replies.err.Error()
	}
	if r.whyNotKeep != nil {
		report.NotKept = cmp.Or(r.rings[0].problem(*r.whyNotKeep), r.rings[1].problem(*r.whyNotKeep))
		if report.NotKept == "" && r.askers.err != nil {
			report.NotKept = "on a link without an address, the kernel refuses a rule for ARP, which needs CONFIG_NF_TABLES_ARP: " + r.askers.err.Error()
		}
		report.InRing = len(r.rings[0].written)+len(r.rings[1].written) > 0
		report.AwaitsProxy = r.rings[0].noProxy || r.rings[1].noProxy
		report.KeptOn = keptOn(r.rings[:])
		report.NeedsWatch = len(r.rings[0].chains)+len(r.rings[1].chains) > 0
	}
	report.Joined = r.synced && r.whyNotKeep != nil && r.others != nil && !r.rings[0].joining(now) && !r.rings[1].joining(now)
	report.Shadowed = slices.Concat(r.bypasses[0].shadowed(), r.bypasses[1].shadowed())
	slices.SortFunc(report.Shadowed, func(a, b Port) int {
		return cmp.Or(cmp.Compare(a.Number, b.Number), cmp.Compare(a.Protocol, b.Protocol))
	})
	report.Shadowed = slices.Compact(report.Shadowed)
	return report
}

// Remove deletes all our tables, and reports whether there was one.
func Remove() (removed bool, err error) {
	var k kernel
	defer k.close()
	for _, t := range newRules(Options{}).tables() {
		_ = k.do(func(conn *nftables.Conn) error { // A kernel without nftables has no table of ours.
			removed = removed || t.exists(conn)
			err = errors.Join(err, t.delete(conn))
			return nil
		})
	}
	return removed, err
}
