package placement

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"purelb/announcer"
	"purelb/internal/model"
)

func TestRangesThatNameALink(t *testing.T) {
	link := func(index int, name string, addrs ...string) announcer.Link {
		l := announcer.Link{Index: index, Name: name, MAC: [6]byte{2, byte(index)}, Carrier: true, Neighbours: true, Default: index == 1}
		for _, addr := range addrs {
			l.Addresses = append(l.Addresses, announcer.Address{Prefix: netip.MustParsePrefix(addr)})
		}
		return l
	}
	all := announcer.Links{link(1, "eth0", "192.0.2.11/25"), link(2, "eth1", "fe80::1/64"), link(3, "eth2", "198.51.100.11/24")}
	named := func(names, first, last, subnet, gateway string) model.NamedRange {
		r := model.NamedRange{Interfaces: strings.Fields(names), First: netip.MustParseAddr(first), Last: netip.MustParseAddr(last)}
		r.Subnet, _ = netip.ParsePrefix(subnet)
		r.Gateway, _ = netip.ParseAddr(gateway)
		return r
	}
	for name, c := range map[string]struct {
		model.NamedRange
		want string
	}{
		"no address":            {named("eth1", "10.5.0.8", "10.5.0.9", "10.5.0.0/16", ""), "eth1 has [10.5.0.0/16]; eth1 to 10.5.0.0/16, anchor true; "},
		"in another subnet":     {named("eth2", "10.5.0.8", "10.5.0.9", "10.5.0.0/16", ""), "eth2 has [10.5.0.0/16]; eth2 to 10.5.0.0/16, anchor false; "},
		"in the subnet":         {named("eth2", "198.51.100.8", "198.51.100.9", "198.51.100.0/24", ""), ""},
		"there, with a gateway": {named("eth2", "198.51.100.8", "198.51.100.9", "198.51.100.0/24", "198.51.100.1"), "eth2 to 198.51.100.0/24, anchor false; "},
		"no such link":          {named("eth9", "10.5.0.8", "10.5.0.9", "10.5.0.0/16", ""), ""},
		"another link's subnet": {named("eth1", "192.0.2.8", "192.0.2.9", "192.0.2.0/25", ""), "1 problem"},
		"MetalLB":               {named("eth9 eth1", "10.5.0.8", "10.5.0.9", "", ""), "eth1 has [10.5.0.8/31]; eth1 to 10.5.0.0/24, anchor true; "},
		"MetalLB, by the LAN":   {named("eth1", "192.0.2.200", "192.0.2.201", "", ""), "eth1 has [192.0.2.200/31]; eth1 to 192.0.2.128/25, anchor true; "},
		"MetalLB, an address":   {named("eth1 eth2", "10.5.0.8", "10.5.0.9", "", ""), ""},
	} {
		links, got := Settings{Agent: model.DefaultAgent(), Named: []model.NamedRange{c.NamedRange}}.Links(all, nil), ""
		for _, l := range links.Usable {
			if len(l.Bare) > 0 {
				got += fmt.Sprintf("%s has %v; ", l.Name, l.Bare)
			}
		}
		for _, r := range links.Replies {
			got += fmt.Sprintf("%s to %s, anchor %t; ", r.Name, r.Subnet, r.Anchor)
		}
		if n := len(links.Problems); n > 0 {
			got += fmt.Sprint(n, " problem")
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
