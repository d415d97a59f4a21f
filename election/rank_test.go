package election

import (
	"encoding/hex"
	"net/netip"
	"strings"
	"testing"
)

func TestHashIsPureLBs(t *testing.T) {
	for _, tc := range []struct {
		node string
		addr netip.Addr
		want string
	}{
		{"node-c", vip4, "39f2d7a8"},
		{"node-b", vip4, "6e9fb809"},
		{"node-a", vip4, "d4b84135"},
		{"node-b", vip6, "21d5668f"},
		{"node-a", vip6, "5525059d"},
		{"node-c", vip6, "d30d3eb7"},
	} {
		if sum := hash(tc.node, tc.addr); hex.EncodeToString(sum[:4]) != tc.want {
			t.Errorf("%s#%s hashes to %x, want %s", tc.node, tc.addr, sum[:4], tc.want)
		}
	}
}

func TestRank(t *testing.T) {
	here := []Presence{{Prefix: netip.MustParsePrefix("192.0.2.0/24")}}
	for name, tc := range map[string]struct {
		vip    VIP
		nodes  map[string]Node
		change func(leases []Lease)
		want   string
	}{
		"by hash":      {want: "cba"},
		"other subnet": {change: func(l []Lease) { l[2].Subnets = nil }, want: "ba"},
		"unwell":       {nodes: map[string]Node{"node-c": {Excluded: true}, "node-b": {NotReady: true}}, want: "abc"},
		"drained":      {change: func(l []Lease) { l[2].Drained = true }, want: "bac"},
		"tiers":        {vip: onlyOn(map[string]int{"node-a": 0, "node-b": 1}), want: "ab"},
		"weights":      {vip: VIP{Nodes: map[string]Preference{"node-a": {Weight: 2}, "node-b": {Weight: 1}}}, want: "abc"},
		"PureLB has the lowest hash": {
			vip: onlyOn(map[string]int{"node-a": 0}), change: func(l []Lease) { l[2].Plain = true }, want: "ca",
		},
		"PureLB has not": {
			nodes: map[string]Node{"node-c": {Drained: true}}, change: func(l []Lease) { l[1].Plain = true }, want: "ac",
		},
	} {
		leases := []Lease{{Node: "node-a", Subnets: here}, {Node: "node-b", Subnets: here}, {Node: "node-c", Subnets: here}}
		if tc.change != nil {
			tc.change(leases)
		}
		tc.vip.Addr = vip4
		if got := strings.ReplaceAll(strings.Join(Rank(tc.vip, leases, tc.nodes), ""), "node-", ""); got != tc.want {
			t.Errorf("%s: order %s, want %s", name, got, tc.want)
		}
	}
}
