package nft

import (
	"maps"
	"net/netip"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"
)

func tcp(port int32) []corev1.ServicePort {
	return []corev1.ServicePort{{Port: port, Protocol: corev1.ProtocolTCP}}
}

func TestAnAddressLingersFromWhenItLeftItsService(t *testing.T) {
	addr, left, p := netip.MustParseAddr("192.0.2.1"), time.Now(), newPolicy()
	p.setService(left.Add(-time.Hour), "web", []netip.Addr{addr}, tcp(80))
	p.setService(left, "web", nil, nil)
	for _, after := range []time.Duration{0, linger, linger + time.Second} {
		p.changes(left.Add(after))
		if filtered := p.wants(element{addr: addr}); filtered != (after <= linger) {
			t.Errorf("%v after it left, filtered is %t", after, filtered)
		}
	}
	if len(p.services)+len(p.users)+len(p.leaving) > 0 {
		t.Errorf("without Services the policy still holds %+v", p)
	}
}

// Few addresses and ports, so that Services share them and take them from each other and from the Node.
func TestChangesAddUpToWhatTheServicesWant(t *testing.T) {
	anAddress := rapid.SampledFrom([]netip.Addr{netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("192.0.2.2"), netip.MustParseAddr("2001:db8::1")})
	rapid.Check(t, func(t *rapid.T) {
		type service struct {
			addrs []netip.Addr
			port  int32
		}
		var own netip.Addr
		p, now := newPolicy(), time.Unix(0, 0)
		services, left, table := map[string]service{}, map[netip.Addr]time.Time{}, map[element]bool{}
		t.Repeat(map[string]func(*rapid.T){
			"service": func(t *rapid.T) {
				key := rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "key")
				for _, addr := range services[key].addrs {
					left[addr] = now
				}
				s := service{rapid.SliceOfNDistinct(anAddress, 0, 2, rapid.ID).Draw(t, "addresses"), rapid.Int32Range(80, 81).Draw(t, "port")}
				services[key] = s
				p.setService(now, key, s.addrs, tcp(s.port))
			},
			"node": func(t *rapid.T) {
				own = anAddress.Draw(t, "own")
				p.setNodes([]*corev1.Node{{Status: corev1.NodeStatus{Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: own.String()}}}}})
			},
			"wait": func(*rapid.T) { now = now.Add(linger / 2) },
			"write": func(t *rapid.T) {
				for e, wanted := range p.changes(now) {
					if table[e] == wanted {
						t.Fatalf("%v is %t already", e, wanted)
					}
					if table[e] = true; !wanted {
						delete(table, e)
					}
				}
				want := map[element]bool{}
				for addr, at := range left {
					if now.Sub(at) <= linger {
						want[element{addr: addr}] = true
					}
				}
				for _, s := range services {
					for _, addr := range s.addrs {
						want[element{addr: addr}], want[element{addr, uint16(s.port), 6}] = true, true
					}
				}
				delete(want, element{addr: own})
				if !maps.Equal(table, want) || !maps.Equal(p.all(), want) {
					t.Fatalf("the changes give %v and the whole is %v, want %v", table, p.all(), want)
				}
			},
		})
	})
}
