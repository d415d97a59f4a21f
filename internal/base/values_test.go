package base

import (
	"net/netip"
	"testing"
)

func TestEdges(t *testing.T) {
	for subnet, want := range map[string]string{
		"192.0.2.9/24": "192.0.2.0 192.0.2.255", "192.0.2.4/30": "192.0.2.4 192.0.2.7", "192.0.2.4/31": "", "192.0.2.4/32": "",
		"2001:db8::9/64": "2001:db8::", "2001:db8::/127": "", "2001:db8::/128": "",
	} {
		if got := JoinAddrs(Edges(netip.MustParsePrefix(subnet)), " "); got != want {
			t.Errorf("%s has the edges %q, want %q", subnet, got, want)
		}
	}
}
