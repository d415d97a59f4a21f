package allocator

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"testing"
	"time"

	"go4.org/netipx"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"purelb/internal/model"
	"purelb/internal/model/marks"
)

// chaos drives a world in which the watch lags, and writes land late, twice or never.
type chaos struct {
	*world
	undelivered []func()
	inFlight    []func()
	// promised holds the addresses that each Service must keep, until its owner asks for others.
	promised map[string][]netip.Addr
	// asked marks Services whose owner's request may still move them.
	asked map[string]bool
	// askers lists the Services that have ever asked for each address.
	askers map[netip.Addr][]string
}

func (c *chaos) actions() map[string]func(*rapid.T) {
	anyKey := func(t *rapid.T) string {
		return rapid.SampledFrom([]string{"a", "b", "c", "d", "e", "f"}).Draw(t, "service")
	}
	decide := func(t *rapid.T) {
		if key := anyKey(t); c.ledger.accounts[key] != nil {
			if d := c.ledger.Decide(c.now, c.ledger.accounts[key]); d.Change != nil {
				c.inFlight = append(c.inFlight, func() { c.apply(key, d.Change) })
			}
		}
	}
	return map[string]func(*rapid.T){
		"":             func(*rapid.T) { c.check() },
		"decide":       decide,
		"decide again": decide,
		"create": func(t *rapid.T) {
			if key := anyKey(t); c.services[key] == nil {
				c.store(key, port(rapid.Int32Range(80, 83).Draw(t, "port"), ""), shares(rapid.SampledFrom([]string{"", "", "k", "l"}).Draw(t, "key")),
					families(rapid.SampledFrom([]corev1.IPFamilyPolicy{prefer, require}).Draw(t, "policy"), []corev1.IPFamily{v4, v6}[:rapid.IntRange(1, 2).Draw(t, "families")]...))
			}
		},
		"ask": func(t *rapid.T) {
			if key := anyKey(t); c.services[key] != nil {
				c.asked[key] = true
				c.store(key, rapid.SampledFrom([]edit{asks(""), asks("10.0.0.1"), asks("10.0.0.2"), asks("10.0.1.1"), inGroup(""), inGroup("other"), reevaluate}).Draw(t, "request"))
				req, _ := marks.ReadRequest(c.services[key])
				for _, addr := range req.Addresses {
					c.askers[addr] = append(c.askers[addr], key)
				}
			}
		},
		"touch": func(t *rapid.T) {
			if key := anyKey(t); c.services[key] != nil {
				c.store(key)
			}
		},
		"replace": func(t *rapid.T) {
			if key := anyKey(t); c.services[key] != nil {
				c.store(key, annotate(marks.AnnotationAllocation, ""), annotate(marks.AnnotationAllocatedBy, ""))
			}
		},
		"end": func(t *rapid.T) {
			key := anyKey(t)
			delete(c.promised, key)
			if c.services[key] != nil && rapid.Bool().Draw(t, "by type") {
				c.store(key, clusterIP)
				return
			}
			delete(c.asked, key)
			c.delete(key)
		},
		"edit pool": func(t *rapid.T) {
			c.group("default", rapid.SampledFrom([]string{
				local("", "10.0.0.1-10.0.0.3", "fd00::1-fd00::2"), local("", "10.0.0.2-10.0.0.4"), local("", "10.0.0.3-10.0.0.1"), "",
			}).Draw(t, "pool"))
		},
		"deliver": func(t *rapid.T) { c.deliver(rapid.IntRange(0, len(c.undelivered)).Draw(t, "changes")) },
		"write": func(t *rapid.T) {
			if len(c.inFlight) > 0 {
				c.inFlight[rapid.IntRange(0, len(c.inFlight)-1).Draw(t, "write")]() // It stays, to be tried again.
			}
		},
		"write all": func(*rapid.T) {
			for _, write := range c.inFlight {
				write()
				c.check()
			}
			c.inFlight = nil
		},
		"lose writes": func(*rapid.T) { c.inFlight = nil },
		"new leader":  func(*rapid.T) { c.inFlight, c.undelivered = nil, nil; c.newLeader() },
		"wait":        func(*rapid.T) { c.now = c.now.Add(2 * time.Minute) },
	}
}

func (c *chaos) deliver(n int) {
	for _, change := range c.undelivered[:n] {
		change()
	}
	c.undelivered = c.undelivered[n:]
}

func (c *chaos) check() {
	holders := map[netip.Addr]*corev1.Service{}
	for key, svc := range c.services {
		addrs := marks.StatusAddresses(svc)
		lost := without(c.promised[key], addrs)
		// Only in an exchange of addresses is a Service left with none.
		exchanged := slices.ContainsFunc(lost, func(addr netip.Addr) bool {
			return slices.ContainsFunc(c.askers[addr], func(other string) bool { return other != key })
		})
		if len(lost) > 0 && (!c.asked[key] || len(addrs) == 0 && !exchanged) {
			c.t.Fatalf("Service %s lost %v, and has %v", key, lost, addrs)
		}
		c.promised[key] = addrs
		req, _ := marks.ReadRequest(svc)
		if record := marks.ReadAllocation(svc); record != nil && record.Request == req.Fingerprint() && !req.Reevaluate {
			delete(c.asked, key)
		}
		for _, addr := range addrs {
			if other := holders[addr]; other != nil {
				key := svc.Annotations[marks.AnnotationSharing]
				if key == "" || key != other.Annotations[marks.AnnotationSharing] || svc.Spec.Ports[0] == other.Spec.Ports[0] {
					c.t.Fatalf("%s is on both %s and %s", addr, svc.Namespace, other.Namespace)
				}
			}
			holders[addr] = svc
		}
	}
}

func TestPromisesHoldUnderChaos(t *testing.T) {
	run := func(t *rapid.T) {
		c := &chaos{world: newWorld(t), promised: map[string][]netip.Addr{}, asked: map[string]bool{}, askers: map[netip.Addr][]string{}}
		c.group("default", local("", "10.0.0.1-10.0.0.3", "fd00::1-fd00::2"))
		c.group("other", local("", "10.0.1.1-10.0.1.2"))
		c.store("foreign", otherClass, status("10.0.0.3"))
		foreign, direct := c.services["foreign"], c.notify
		c.notify = func(key string, svc *corev1.Service) {
			c.undelivered = append(c.undelivered, func() { direct(key, svc) })
		}
		for range 4 {
			t.Repeat(c.actions())
		}

		// Once the faults stop, the books match the API, and a Service in a sound pool is served.
		c.deliver(len(c.undelivered))
		c.notify = direct
		c.group("spare", local("", "10.0.9.1"))
		for range 2 {
			for _, key := range slices.Sorted(maps.Keys(c.services)) {
				c.store(key) // Any edit ends the doubt over a lost write.
				c.settle(key)
				c.check()
			}
		}
		c.gets("fresh", "10.0.9.1", inGroup("spare"))
		for addr, holders := range c.ledger.holders {
			for _, a := range holders {
				if !slices.Contains(marks.StatusAddresses(c.services[a.Key]), addr) {
					t.Fatalf("%s is still booked for %s", addr, a.Key)
				}
			}
		}
		if got := c.services["foreign"]; len(got.Annotations) != 0 || fmt.Sprint(got.Status) != fmt.Sprint(foreign.Status) {
			t.Fatalf("another class's Service was written: %v", got)
		}
	}
	for range 5 {
		rapid.Check(t, run)
	}
}

func TestAddrSetMatchesAMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// The top of IPv4 and the bottom of IPv6 sort next to each other, but must never join.
		var all []netip.Addr
		for i := range 6 {
			all = append(all, netip.AddrFrom4([4]byte{255, 255, 255, byte(250 + i)}), netip.AddrFrom16([16]byte{15: byte(i)}))
		}
		var set addrSet
		want := map[netip.Addr]bool{}
		for range 60 {
			addr := rapid.SampledFrom(all).Draw(t, "addr")
			want[addr] = rapid.Bool().Draw(t, "add")
			if want[addr] {
				set.add(addr)
			} else {
				set.remove(addr)
			}
			from := rapid.SampledFrom(all).Draw(t, "from")
			absent, present := from, int64(0)
			for want[absent] {
				absent = absent.Next()
			}
			r := model.Range{First: from, Last: netipx.PrefixLastIP(netip.PrefixFrom(from, from.BitLen()-3))}
			for a := range want {
				if want[a] && r.Contains(a) {
					present++
				}
			}
			if _, has := set.locate(from); has != want[from] || set.firstAbsent(from) != absent || set.count(r) != present {
				t.Fatalf("%v disagrees with %v from %s", set.runs, want, from)
			}
		}
	})
}
