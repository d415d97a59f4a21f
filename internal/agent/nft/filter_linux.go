package nft

import (
	"net/netip"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
)

// filterPriority is after connection tracking (-200), and before the ring and any DNAT (-100). So NodePorts and
// hostPorts are closed like the node's own ports, and the rules see the address that the client chose.
const filterPriority = -160

// inputPriority is after kube-proxy's refusals, and after IPVS (99), which takes its packets without a DNAT.
const inputPriority = 200

// Cilium gives this mark to the packets that it hands to its own proxy on the node, without a DNAT.
const ciliumMarkMask, ciliumToProxy = 0xf00, 0x200

// filter lets only the Services' ports through on the addresses that the agent has put on this node.
// Its table reads as follows, with each chain's last three rules again for IPv6:
//
//	chain prerouting {
//		ct state established,related accept
//		meta l4proto icmp accept
//		ip daddr . meta l4proto . th dport @ports4 accept
//		ip daddr @held4 counter drop
//	}
//	chain input {
//		ct state established,related accept
//		ct status dnat accept
//		tcp flags & syn == 0 accept
//		meta mark & 0xf00 == 0x200 accept
//		meta l4proto icmp accept
//		ip daddr . meta l4proto . th dport @own-ports4 accept
//		ip daddr @held4 counter drop
//	}
//
// The second chain is for a Service's port that no service proxy has taken, which would lead to whatever program of
// the node has that port. Conntrack forgets a dropped packet, so the client's next attempt meets any new rules.
//
// The ports of every service address are in the table beforehand, so a failover adds only the address. No other
// address is ever filtered, so no status can lock an administrator out, or cut pods off from another host.
type filter struct {
	*table
	// ports has every port that is open, and ownPorts those of them that lead to the node itself.
	ports, ownPorts, held [len(families)]*set

	// Until every address's ports have been given, hasPorts says for which addresses they are known, and
	// postponed holds the guards of the others. Then both are nil.
	hasPorts  map[netip.Addr]bool
	postponed map[netip.Addr]time.Duration
}

func newFilter() *filter {
	f := &filter{
		table:    newTable(nftables.TableFamilyINet, "purelb"),
		hasPorts: map[netip.Addr]bool{}, postponed: map[netip.Addr]time.Duration{},
	}
	for i, family := range families {
		// Ports are written first, so that a new Service is never cut off.
		f.ports[i] = f.addSet(family.portSet("ports" + family.suffix))
		f.ownPorts[i] = f.addSet(family.portSet("own-ports" + family.suffix))
		f.held[i] = f.addSet(nftables.Set{Name: "held" + family.suffix, KeyType: family.addressType, HasTimeout: true})
	}
	return f
}

func (f *filter) enable() {
	// The kernel may choose a service address as the source of the node's own connections.
	arriving := []rule{join(tracked, accept)}
	delivered := []rule{
		join(tracked, accept),
		join(ct(expr.CtKeySTATUS), hasAny(hostOrder(statusDNAT)...), accept),
		join(midstream, accept), // It opens nothing, and its sender needs the reset.
		join(meta(expr.MetaKeyMARK), withBits(^uint32(ciliumMarkMask), 0), isNumber(ciliumToProxy), accept),
	}
	f.setChains(
		chain{"prerouting", nftables.ChainTypeFilter, nftables.ChainHookPrerouting, filterPriority, append(arriving, f.allowOnly(f.ports)...)},
		chain{"input", nftables.ChainTypeFilter, nftables.ChainHookInput, inputPriority, append(delivered, f.allowOnly(f.ownPorts)...)})
}

// allowOnly drops what is sent to a held address, except ICMP and the given ports.
func (f *filter) allowOnly(ports [len(families)]*set) (rules []rule) {
	for i, family := range families {
		rules = append(rules,
			join(l4proto(family.icmp), accept), // for ping, neighbour discovery and path MTU discovery
			join(family.matches(), family.daddr(), family.andPort(), in(ports[i]), accept),
			join(family.matches(), family.daddr(), in(f.held[i]), counter, drop))
	}
	return rules
}

// adopt takes over the last process's table.
func (f *filter) adopt(conn *nftables.Conn, now time.Time) {
	f.table.adopt(conn, now)
	for i, family := range families {
		for key := range f.ports[i].wanted {
			f.hasPorts[family.addressIn(key)] = true
		}
	}
}

func (f *filter) portsKnown() bool { return f.hasPorts == nil }

func (f *filter) setPorts(addr netip.Addr, before, after []Port) {
	f.ports[familyOf(addr)].setPorts(addr, before, after)
	if !f.portsKnown() {
		f.hasPorts[addr] = true
	}
}

// allPortsGiven ends the start-up: an address that has no ports now has no Service.
func (f *filter) allPortsGiven(now time.Time) {
	postponed := f.postponed
	f.hasPorts, f.postponed = nil, nil
	onNode := nodeAddresses()
	for i, family := range families {
		f.ports[i].dropAdopted()
		f.ownPorts[i].dropAdopted()
		for key := range f.held[i].adopted {
			if !onNode[family.addressIn(key)] {
				f.held[i].remove(key)
			}
		}
	}
	for addr, valid := range postponed {
		f.guard(now, addr, valid)
	}
}

// guard filters an address for longer than its lifetime, valid, which is 0 for a permanent one. So if purelb is
// removed without a cleanup, the filter ends soon after the address. It reports whether the change must be
// written before the address is put, which is not so for a renewal that comes in good time.
func (f *filter) guard(now time.Time, addr netip.Addr, valid time.Duration) (urgent bool) {
	held, key := f.held[familyOf(addr)], addressKey(addr)
	old, present := held.wanted[key]
	if !present && !f.portsKnown() && !f.hasPorts[addr] {
		f.postponed[addr] = valid // Filtering it now would close the Service's ports too.
		return false
	}
	delete(f.postponed, addr)
	delete(held.adopted, key)
	switch {
	case valid == 0:
		held.put(key, plain)
	case !present || old.expires.Before(now.Add(valid+time.Second)):
		held.put(key, &element{expires: now.Add(2 * valid)})
	}
	const safeMargin = 10 * time.Second
	if present && !old.expires.IsZero() && old.expires.Before(now.Add(safeMargin)) {
		return true
	}
	written, changed := held.unwritten[key]
	return changed && written == nil
}

func (f *filter) release(addr netip.Addr) {
	delete(f.postponed, addr)
	f.held[familyOf(addr)].remove(addressKey(addr))
}
