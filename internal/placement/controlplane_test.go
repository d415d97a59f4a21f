package placement

import (
	"net/netip"
	"testing"

	"purelb/announcer"
	"purelb/internal/model"
	"purelb/internal/model/marks"
)

func TestTheAPIServersAddressOpensNoLinkToServices(t *testing.T) {
	link := func(index int, name, addr string) announcer.Link {
		return announcer.Link{
			Index: index, Name: name, MAC: [6]byte{2, byte(index)}, Carrier: true, Neighbours: true, Default: index == 1,
			Addresses: []announcer.Address{{Prefix: netip.MustParsePrefix(addr)}},
		}
	}
	all := announcer.Links{link(1, "eth0", "198.51.100.1/24"), link(2, "eth1", "192.0.2.1/24")}
	floating := netip.MustParseAddr("192.0.2.250")
	settings := Settings{Agent: model.DefaultAgent(), ControlPlane: []netip.Addr{floating}}
	links, s := settings.Links(all, nil), newSite()
	if misfit := links.ControlPlaneMisfit(floating); misfit != nil {
		t.Fatal(misfit)
	}
	s.SetLinks(links)
	s.SetNotes("b", marks.NodeNotes{ControlPlane: &marks.ControlPlane{Addresses: settings.ControlPlane, Ports: []uint16{6443}, Reserved: links.ReservedSubnets()}})
	for node, barred := range map[string]bool{"a": true, "b": true, "c": false} {
		if got := s.VIP(testVIP).Local.Preference(node).Barred; got != barred || s.InSubnetOf(node, testVIP) == barred || !s.InSubnetOf(node, floating) {
			t.Errorf("%s: barred is %t, want %t, and only from the Service's address", node, got, barred)
		}
	}

	settings.Interfaces = []string{"eth1"}
	if s.SetLinks(settings.Links(all, nil)); s.VIP(testVIP).Local.Preference("a").Barred {
		t.Error("the node is barred from a link that its settings select")
	}
}

// The Services that share the API server's address have no say in who holds it, even under the Local policy.
func TestWhyTheAPIServersAddressStays(t *testing.T) {
	s := newSite()
	s.localPolicy("a")
	control := marks.NodeNotes{ControlPlane: &marks.ControlPlane{Addresses: []netip.Addr{testVIP}, Ports: []uint16{6443}, APIServer: marks.APIServerReady}}
	s.SetNotes("a", control)
	if got, want := s.WhyStays(testVIP, "a"), "b, c: not a control node with an API server"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	s.SetNotes("b", control)
	if got := s.WhyStays(testVIP, "a"); got != "" {
		t.Errorf("b can take the address, but got %q", got)
	}
}
