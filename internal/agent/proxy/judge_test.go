package proxy

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"purelb/internal/agent/nft"
	"purelb/internal/model/marks"
)

func TestJudge(t *testing.T) {
	start := time.Unix(1e9, 0)
	old, added, v6 := netip.MustParseAddr("192.0.2.10"), netip.MustParseAddr("192.0.2.11"), netip.MustParseAddr("2001:db8::1")
	healthy := Evidence{
		Observation: Observation{ProxyRules: nft.ProxyRules{IPv4: true, Addrs: []netip.Addr{old}}, Health: Synced},
		Wanted:      slices.Values([]netip.Addr{old, v6}), PeerWorks: true,
	}
	type change func(*Evidence)
	none := func(*Evidence) {}
	absent := func(e *Evidence) { e.Observation = Observation{} }
	dead := func(e *Evidence) { e.Health, e.DeadSince = Silent, start }
	newService := func(e *Evidence) { e.Wanted = slices.Values([]netip.Addr{old, added}) }
	alone := func(e *Evidence) { e.PeerWorks = false }
	all := func(changes ...change) change {
		return func(e *Evidence) {
			for _, c := range changes {
				c(e)
			}
		}
	}
	letters := map[marks.ProxyState]string{"": "-", marks.ProxyWorking: "W", marks.ProxyNotStarted: "N", marks.ProxyRulesGone: "G", marks.ProxyStale: "S"}
	// want has the state after each step: the first with one kind of evidence, the rest with the other.
	for name, tt := range map[string]struct {
		published   marks.ProxyState
		first, then change
		want        string
	}{
		"healthy":                         {"", none, none, "WWWWWWW"},
		"not started after a boot":        {marks.ProxyWorking, absent, absent, "NNNNNNN"},
		"started late":                    {marks.ProxyWorking, absent, none, "NWWWWWW"},
		"a cluster without kube-proxy":    {"", all(absent, alone), all(absent, alone), "-------"},
		"another node's starts first":     {"", all(absent, alone), absent, "--NNNNN"},
		"replaced by the CNI":             {"", none, all(absent, func(e *Evidence) { e.Replaced = true }), "W------"},
		"rules that we cannot read":       {"", all(absent, func(e *Evidence) { e.Hidden = true }), all(absent, func(e *Evidence) { e.Hidden = true }), "-------"},
		"restarting":                      {"", none, dead, "WWWWWWW"},
		"rules flushed":                   {"", none, absent, "WWW--GG"},
		"misses a new Service":            {"", none, newService, "WWW--SS"},
		"dead while endpoints change":     {"", none, all(dead, func(e *Evidence) { e.ChangedAt = start.Add(time.Second) }), "WWW--SS"},
		"says itself that it fails":       {"", none, func(e *Evidence) { e.Health = Failing }, "WWW--SS"},
		"no node does better":             {"", none, all(newService, alone), "WWW----"},
		"reconnecting after an outage":    {"", none, all(newService, func(e *Evidence) { e.OutageAt = start }), "WWWWWWW"},
		"stale across an agent's restart": {marks.ProxyStale, none, newService, "SSSSSSS"},
		"mended during that restart":      {marks.ProxyStale, none, none, "SWWWWWW"},
	} {
		judge := Judge{State: tt.published}
		var got strings.Builder
		for step := range len(tt.want) {
			e := healthy
			map[bool]change{true: tt.first, false: tt.then}[step == 0](&e)
			judge.Step(start.Add(time.Duration(step)*Interval), e)
			got.WriteString(letters[judge.State])
		}
		if got.String() != tt.want {
			t.Errorf("%s: the states are %s, want %s", name, got.String(), tt.want)
		}
	}
}
