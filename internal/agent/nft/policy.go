package nft

import (
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// linger keeps filtering an address that has left its Service, until the holder has surely dropped it.
const linger = 10 * time.Second

// element is an address that is filtered or, with a protocol, a port that stays open on it.
type element struct {
	addr     netip.Addr
	port     uint16
	protocol byte
}

func (e element) isAddress() bool { return e.protocol == 0 }

// protocols holds IANA's numbers.
var protocols = map[corev1.Protocol]byte{corev1.ProtocolTCP: 6, corev1.ProtocolUDP: 17, corev1.ProtocolSCTP: 132}

// policy says which elements the table should hold. A Service's change costs the same however many others exist.
type policy struct {
	services map[string][]element
	// users counts the Services that have an element. One that an address has left counts until it has lingered.
	users map[element]int
	// leaving is in the order of time.
	leaving []departure
	// own holds the Nodes' addresses, which are never filtered, whatever a status says: that would lock the
	// administrator out.
	own map[netip.Addr]bool
	// touched says, of each element that may have changed, whether it was wanted at the last call of changes.
	touched map[element]bool
}

type departure struct {
	element
	at time.Time
}

func newPolicy() *policy {
	return &policy{services: map[string][]element{}, users: map[element]int{}, touched: map[element]bool{}}
}

func (p *policy) wants(e element) bool { return p.users[e] > 0 && (!e.isAddress() || !p.own[e.addr]) }

// touch comes before anything that may change what wants says.
func (p *policy) touch(e element) {
	if _, ok := p.touched[e]; !ok {
		p.touched[e] = p.wants(e)
	}
}

func (p *policy) count(e element, by int) {
	p.touch(e)
	if p.users[e] += by; p.users[e] == 0 {
		delete(p.users, e)
	}
}

// setService replaces a Service's elements. Without addresses it has none.
func (p *policy) setService(now time.Time, key string, addrs []netip.Addr, ports []corev1.ServicePort) {
	elements := make([]element, 0, len(addrs)*(1+len(ports)))
	for _, addr := range addrs {
		elements = append(elements, element{addr: addr})
		for _, sp := range ports {
			elements = append(elements, element{addr, uint16(sp.Port), protocols[sp.Protocol]})
		}
	}
	for _, e := range elements {
		p.count(e, 1)
	}
	for _, e := range p.services[key] {
		if e.isAddress() && !slices.Contains(addrs, e.addr) {
			p.leaving = append(p.leaving, departure{e, now})
		} else {
			p.count(e, -1)
		}
	}
	if p.services[key] = elements; len(elements) == 0 {
		delete(p.services, key)
	}
}

func (p *policy) setNodes(nodes []*corev1.Node) {
	for addr := range p.own {
		p.touch(element{addr: addr})
	}
	own := map[netip.Addr]bool{}
	for _, node := range nodes {
		for _, a := range node.Status.Addresses {
			if addr, err := netip.ParseAddr(a.Address); err == nil && a.Type == corev1.NodeInternalIP {
				p.touch(element{addr: addr})
				own[addr] = true
			}
		}
	}
	p.own = own
}

// changes returns the elements that have become wanted or unwanted since the last call, and which.
func (p *policy) changes(now time.Time) map[element]bool {
	for len(p.leaving) > 0 && now.Sub(p.leaving[0].at) > linger {
		p.count(p.leaving[0].element, -1)
		p.leaving = p.leaving[1:]
	}
	changed := map[element]bool{}
	for e, was := range p.touched {
		if p.wants(e) != was {
			changed[e] = !was
		}
	}
	p.touched = map[element]bool{} // A cleared map would stay as slow to walk as at its largest.
	return changed
}

// all returns every wanted element, in the form of changes to an empty table.
func (p *policy) all() map[element]bool {
	all := make(map[element]bool, len(p.users))
	for e := range p.users {
		if p.wants(e) {
			all[e] = true
		}
	}
	return all
}
