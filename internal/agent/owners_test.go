//go:build linux

package agent

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"purelb/announcer"
	"purelb/election"
	"purelb/internal/model"
)

func TestOwnAddressOnALink(t *testing.T) {
	on := func(text string) announcer.Address { return announcer.Address{Prefix: netip.MustParsePrefix(text)} }
	ours, deprecated := on("192.0.2.99/24"), on("2001:db8::99/64")
	ours.Ours, deprecated.Deprecated = true, true
	for _, c := range []struct {
		name         string
		addresses    []announcer.Address
		listed, want string
	}{
		{"the first IPv4 address", []announcer.Address{on("192.0.2.1/24"), on("192.0.2.99/24")}, "10.0.0.1", "[192.0.2.1/24]"},
		{"the oldest IPv6 address", []announcer.Address{on("2001:db8::99/64"), on("2001:db8::1/64")}, "10.0.0.1", "[2001:db8::1/64]"},
		{"the Node's, behind a leftover", []announcer.Address{on("192.0.2.99/24"), on("192.0.2.1/24")}, "192.0.2.1", "[192.0.2.1/24]"},
		{"not ours, though kubelet took it", []announcer.Address{ours, on("192.0.2.1/24")}, "192.0.2.99", "[192.0.2.1/24]"},
		{"not PureLB's, though kubelet took it", []announcer.Address{on("2001:db8::1/64"), deprecated}, "2001:db8::99", "[2001:db8::1/64]"},
	} {
		if got := fmt.Sprint(ownOn(&announcer.Link{Addresses: c.addresses}, []netip.Addr{netip.MustParseAddr(c.listed)})); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestOwnerOf(t *testing.T) {
	addr := netip.MustParseAddr
	at := func(text string) []election.Presence {
		return []election.Presence{{Prefix: netip.MustParsePrefix("192.0.2.0/24"), Addr: addr(text)}}
	}
	a := &agent{Options: Options{Node: "self"}}
	a.kernel.own = map[netip.Addr]bool{addr("192.0.2.1"): true}
	a.peers.leases = map[string]peerLease{
		"self":      {Lease: election.Lease{Subnets: at("192.0.2.9")}},
		"peer":      {Lease: election.Lease{Subnets: at("192.0.2.2")}},
		"unplugged": {Lease: election.Lease{Unplugged: at("192.0.2.3")}},
	}
	a.peers.internal = map[string][]netip.Addr{"agentless": {addr("192.0.2.4")}, "peer": {addr("192.0.2.99")}}
	for text, want := range map[string]string{
		"192.0.2.1": "self", "192.0.2.2": "peer", "192.0.2.3": "unplugged", "192.0.2.4": "agentless",
		"192.0.2.9":  "", // Our own Lease lags.
		"192.0.2.99": "", // kubelet took a service address.
	} {
		if got := a.ownerOf(addr(text)); got != want {
			t.Errorf("%s belongs to %q, want %q", text, got, want)
		}
	}
}

func TestARecordClaimsOnlyWhatLooksLikeOurs(t *testing.T) {
	finite := localRecord{Settings: &savedSettings{Address: model.AddressOptions{Valid: time.Minute}}}
	permanent := localRecord{Settings: &savedSettings{}}
	host, soon := netip.MustParsePrefix("192.0.2.9/32"), time.Now().Add(time.Minute)
	if !finite.left(announcer.Address{Prefix: host, Expires: soon}) || !permanent.left(announcer.Address{Prefix: host}) {
		t.Error("an address that we left is not ours")
	}
	if finite.left(announcer.Address{Prefix: host}) || finite.left(announcer.Address{Prefix: netip.MustParsePrefix("192.0.2.9/24"), Expires: soon}) {
		t.Error("another program's address is ours")
	}
}

// The agent has no machine and no caches here, so any use of them fails the test.
func TestNothingIsPlacedBeforeAllSharersAreKnown(t *testing.T) {
	addr := netip.MustParseAddr("192.0.2.9")
	a := &agent{services: serviceView{vips: map[netip.Addr]*vip{addr: {sharers: []string{"default/first"}}}}}
	if a.placeVIP(time.Now(), addr); a.services.vips[addr].Addr.IsValid() {
		t.Error("the address was placed")
	}
}
