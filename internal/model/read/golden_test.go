package read_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"purelb/crds/bgpv1"
	mlb "purelb/crds/metallbv1beta1"
	"purelb/crds/metallbv1beta2"
	"purelb/crds/purelbv2"
	"purelb/internal/model"
	"purelb/internal/model/read"
	"purelb/test/golden"
)

// stored fails the test if today's type has no place for a field of the spec or the status.
func stored[T any](t *testing.T, kind string) []*T {
	t.Helper()
	return slices.Collect(maps.Values(golden.Objects[T](t, "resources.yaml", kind)))
}

// Four of the objects have a bad spec, so only their stored last good version can give these values.
func TestGoldenResources(t *testing.T) {
	cfg := read.Build(model.Objects{
		ServiceGroups:     stored[purelbv2.ServiceGroup](t, "ServiceGroup"),
		LBNodeAgents:      stored[purelbv2.LBNodeAgent](t, "LBNodeAgent"),
		BGPConfigurations: stored[bgpv1.BGPConfiguration](t, "BGPConfiguration"),
		MetalLB: model.MetalLBObjects{
			IPAddressPools:    stored[mlb.IPAddressPool](t, "IPAddressPool"),
			L2Advertisements:  stored[mlb.L2Advertisement](t, "L2Advertisement"),
			BGPAdvertisements: stored[mlb.BGPAdvertisement](t, "BGPAdvertisement"),
			BGPPeers:          stored[metallbv1beta2.BGPPeer](t, "BGPPeer"),
		},
	}, model.Options{Namespace: "purelb-system", ServeClassless: true, MetalLB: model.MetalLBOptions{Watch: true, Namespace: "metallb-system"}})

	pools := map[string]string{}
	for _, p := range cfg.Pools {
		pools[p.Name] = fmt.Sprint(p.Ranges, " stale ", p.Stale, ", NetBox ", p.NetBox != nil)
	}
	if want := map[string]string{
		"default":  "[192.168.1.128-192.168.1.199 2001:db8:1::1:0-2001:db8:1::1:ffff] stale false, NetBox false",
		"routed":   "[203.0.113.10-203.0.113.200 2001:db8:aa::10-2001:db8:aa::ff] stale true, NetBox false",
		"both":     "[192.168.1.240-192.168.1.243] stale true, NetBox false",
		"reserved": "[] stale false, NetBox true",
		"prefix":   "[] stale false, NetBox true",
	}; !maps.Equal(pools, want) {
		t.Errorf("the pools are %q, want %q", pools, want)
	}

	agent := cfg.AgentFor(nil)
	if !agent.Stale || agent.LocalInterface.String() != "^eth[01]$" || agent.DummyInterface != "lb-routed" || agent.ProbeInterval != 150*time.Millisecond ||
		agent.GARP != (model.GARP{Enabled: true, Count: 2, InitialDelay: 20 * time.Millisecond, Interval: 700 * time.Millisecond}) ||
		agent.Local != (model.AddressOptions{Valid: 240 * time.Second, Preferred: 120 * time.Second, NoPrefixRoute: true}) ||
		agent.Dummy != (model.AddressOptions{Valid: 600 * time.Second, Preferred: 500 * time.Second, NoPrefixRoute: true}) {
		t.Errorf("the agents' settings are %+v", agent)
	}

	var peers []string
	for _, p := range cfg.BGP.Peers {
		peers = append(peers, fmt.Sprintf("%s AS%d hold %v, %d statements", p.Peer(), p.PeerASN, p.HoldTime, len(p.Policy.Out.Statements)))
	}
	slices.Sort(peers)
	want := []string{"192.168.1.1 AS64700 hold 30s, 1 statements", "192.168.1.32/28 AS64600 hold 0s, 0 statements", "192.168.1.60 AS64600 hold 0s, 0 statements"}
	if !cfg.BGP.Stale || cfg.BGP.Identity.ASN != 64600 || cfg.BGP.Export.Protocol != 187 || !slices.Equal(peers, want) {
		t.Errorf("the BGP settings are %+v, with the peers %q", cfg.BGP, peers)
	}
}

func TestGoldenBGPNodeStatus(t *testing.T) {
	status := golden.Objects[bgpv1.BGPNodeStatus](t, "resources.yaml", "BGPNodeStatus")["node-a"].Status
	established := slices.ContainsFunc(status.Neighbors, func(n bgpv1.NeighborStatus) bool { return n.Address == "192.168.1.1" && n.State == "Established" })
	if status.RouterID != "192.168.1.11" || !established {
		t.Errorf("got %+v", status)
	}
}
