package announcer

import (
	"errors"
	"net/netip"
	"slices"
	"testing"
	"time"
)

func TestKeeper(t *testing.T) {
	a, _ := pair(t)
	a.ip("link add eth1 type veth", "link set eth1 up")
	var changes []Change
	keeper := NewKeeper(a.host, func(c Change) { changes = append(changes, c) })
	keeper.SetOptions(local, local)
	eth0, eth1, vip := a.eth0().Index, a.links().Named("eth1").Index, vips[0]
	// want repairs, and checks the changes since the last call and the link that has our address.
	want := func(link int, kinds ...ChangeKind) {
		t.Helper()
		keeper.Repair(a.links())
		keeper.RunDue()
		if !slices.EqualFunc(changes, kinds, func(c Change, kind ChangeKind) bool { return c.Kind == kind }) {
			t.Fatalf("the changes are %+v, want the kinds %v", changes, kinds)
		}
		for _, l := range a.links() {
			if has := slices.ContainsFunc(l.Addresses, func(x Address) bool { return x.Ours && x.Prefix.Addr() == vip }); has != (l.Index == link) {
				t.Fatalf("%s has %+v", l.Name, l.Addresses)
			}
		}
		changes = nil
	}
	check(t, keeper.Keep(eth0, single(vip)))
	want(eth0, Added)
	want(eth0)
	a.ip("addr del 192.0.2.10/32 dev eth0")
	want(eth0, Restored)
	a.ip("addr del 192.0.2.1/24 dev eth0", "addr add 192.0.2.1/24 dev eth0")
	want(eth0, Reordered)
	check(t, keeper.Keep(eth1, single(vip)))
	want(eth1, Added, Removed)

	// An address whose lifetime has ended may be another node's by now.
	keeper.kept[vip].expires = time.Now()
	want(0, Removed, Lost)

	a.ip("addr add 192.0.2.10/32 dev eth0")
	want(0)
	if err := keeper.Keep(eth0, single(vip)); !errors.Is(err, ErrForeign) {
		t.Errorf("keeping another program's address gives %v", err)
	}
	keeper.Release(eth0, vip)
	if !slices.ContainsFunc(a.eth0().Addresses, func(x Address) bool { return x.Prefix.Addr() == vip }) {
		t.Error("another program's address was removed")
	}
}

func TestRenewalsFallDueTogetherAndEarly(t *testing.T) {
	a, _ := pair(t)
	keeper := NewKeeper(a.host, func(Change) {})
	keeper.SetOptions(local, local)
	due := func(addr netip.Addr) time.Time {
		check(t, keeper.Keep(a.eth0().Index, single(addr)))
		at, _ := keeper.renewals.When(addr)
		return at
	}
	if first, second := due(vips[0]), due(vips[1]); !first.Equal(second) || time.Until(first) <= 0 || time.Until(first) > local.Valid/4 {
		t.Errorf("addresses with a lifetime of %s are renewed in %s and %s", local.Valid, time.Until(first), time.Until(second))
	}
}
