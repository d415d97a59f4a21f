package doctor

import (
	"net/netip"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"purelb/announcer"
	"purelb/internal/model"
	"purelb/internal/model/read"
	"purelb/internal/placement"
)

func TestLinksOfAdvertisements(t *testing.T) {
	link := func(name, address string, carrier bool) announcer.Link {
		return announcer.Link{
			Index: int(name[3]), Name: name, MAC: [6]byte{2}, Carrier: carrier, Neighbours: true, Default: name == "eth0",
			Addresses: []announcer.Address{{Prefix: netip.MustParsePrefix(address)}},
		}
	}
	links := announcer.Links{link("eth0", "192.0.2.1/24", true), link("eth1", "198.51.100.1/24", true), link("eth2", "203.0.113.1/24", false)}
	const eth0 = "PASS eth0 is chosen, with [192.0.2.1/24]"
	for spec, want := range map[string]string{
		"{}":                         eth0 + "; PASS eth1 is chosen, with [198.51.100.1/24]",
		"{interfaces: [eth0, eno1]}": eth0,
		"{interfaces: [eth2]}":       eth0 + "; FAIL eth2 has no carrier",
		"{interfaces: [eno1]}":       eth0 + `; WARN pool "lan" is advertised on eno1, and this node has no such interface that can answer ARP`,
		"{interfaces: [eth2], nodeSelectors: [{matchLabels: {rack: b}}]}": eth0,
	} {
		var objects model.Objects
		if err := yaml.Unmarshal([]byte(`
IPAddressPools: [{metadata: {name: lan}, spec: {addresses: [198.51.100.128/28]}}]
L2Advertisements: [{metadata: {name: lan}, spec: `+spec+`}]`), &objects.MetalLB); err != nil {
			t.Fatal(err)
		}
		e := &examiner{node: &corev1.Node{}, cfg: read.Build(objects, model.Options{MetalLB: model.MetalLBOptions{Watch: true}})}
		chosen := placement.SettingsFor(e.cfg, e.node).Links(links, nil)
		e.interfaces(chosen)
		e.pools(chosen)
		var got []string
		for _, c := range e.checks {
			got = append(got, string(c.Level)+" "+c.Message)
		}
		if strings.Join(got, "; ") != want {
			t.Errorf("%s: got %q, want %q", spec, got, want)
		}
	}
}
