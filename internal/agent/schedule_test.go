package agent

import (
	"maps"
	"net/netip"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestScheduleAgreesWithAMap(t *testing.T) {
	addrs := rapid.Map(rapid.ByteMax(7), func(b byte) netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 2, b}) })
	times := rapid.Map(rapid.Int64Range(1, 20), func(s int64) time.Time { return time.Unix(s, 0) })
	rapid.Check(t, func(t *rapid.T) {
		var s schedule
		model := map[netip.Addr]time.Time{}
		first := func() time.Time { return earliest(slices.Collect(maps.Values(model))...) }
		t.Repeat(map[string]func(*rapid.T){
			"set": func(t *rapid.T) {
				addr := addrs.Draw(t, "addr")
				model[addr] = times.Draw(t, "at")
				s.set(addr, model[addr])
			},
			"cancel": func(t *rapid.T) {
				addr := addrs.Draw(t, "addr")
				delete(model, addr)
				s.cancel(addr)
			},
			"take": func(t *rapid.T) {
				now := times.Draw(t, "now")
				addr, ok := s.take(now)
				if ok != (len(model) > 0 && !first().After(now)) || ok && !model[addr].Equal(first()) {
					t.Fatalf("took %v, %v at %v from %v", addr, ok, now, model)
				}
				delete(model, addr)
			},
			"": func(t *rapid.T) {
				if !s.next().Equal(first()) {
					t.Fatalf("next is %v, want %v", s.next(), first())
				}
			},
		})
	})
}

func TestRenewalsFallDueTogetherAndEarly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		lifetime := time.Duration(rapid.IntRange(1, 86400).Draw(t, "lifetime")) * time.Second
		now := epoch.Add(time.Duration(rapid.Int64Range(0, int64(1000*time.Hour)).Draw(t, "uptime")))
		due := renewalAfter(now, lifetime)
		if wait := due.Sub(now); wait <= 0 || wait > lifetime/4 {
			t.Fatalf("an address with a lifetime of %s is renewed after %s", lifetime, wait)
		}
		later := now.Add(time.Duration(rapid.Int64Range(0, int64(due.Sub(now))-1).Draw(t, "later")))
		if other := renewalAfter(later, lifetime); !other.Equal(due) {
			t.Fatalf("an address that was added %s later is renewed %s apart", later.Sub(now), other.Sub(due))
		}
	})
}
