//go:build linux

package bgp

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"purelb/crds/bgpv1"
	"purelb/test/lab"
)

// unnumberedFRR follows the manual's configuration.
const unnumberedFRR = ` neighbor eth2 interface remote-as external
 address-family ipv6 unicast
  neighbor eth2 activate
 exit-address-family
`

// multihopFRR waits for a multihop session with BFD from an address of node-a. Its arguments are that and its own.
const multihopFRR = ` neighbor %[1]s remote-as 64600
 neighbor %[1]s passive
 neighbor %[1]s ebgp-multihop 5
 neighbor %[1]s update-source %[2]s
 neighbor %[1]s bfd 10 300 300
 address-family ipv6 unicast
  neighbor %[1]s activate
 exit-address-family
`

// manualBlock returns the first block in a language from docs/bgp.md.
func manualBlock(t *testing.T, language string) string {
	t.Helper()
	page, err := os.ReadFile(filepath.Join(lab.Root(t), "docs", "bgp.md"))
	_, rest, found := strings.Cut(string(page), "```"+language+"\n")
	if err != nil || !found {
		t.Fatalf("docs/bgp.md has no %s block (error %v)", language, err)
	}
	block, _, _ := strings.Cut(rest, "```")
	return block
}

func TestClusterWithFRR(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Options{KubeProxy: true})
	client, a := l.AddRemoteClient(t), l.Nodes[0]
	wire := l.AddNetwork(t, "wire", "10.5.0.0/24", "2001:db8:5::/64").Attach(t, a.Host, 11)
	frr := l.StartFRR(t, manualBlock(t, "frr")+unnumberedFRR+
		fmt.Sprintf(multihopFRR, wire.IPv4, "10.5.0.1")+fmt.Sprintf(multihopFRR, wire.IPv6, "2001:db8:5::1"), "")
	l.StartAll(t)
	l.Apply(t, routedGroup)
	l.CreateService(t, lab.Service{Name: "web", Families: lab.DualStack})
	web := l.WaitAddresses(t, "web", 2)

	lab.Step(t, "wrong, then right password", func(t *testing.T) {
		setPassword(t, l, "wrong")
		configure(t, l, gracefulGlobal, `
policyDefinitions: [{name: tag, statements: [{name: all, conditions: {}, actions: {routeAction: accept, community: {type: add, communities: ["64600:10"]}}}]}]`,
			neighbor(routerConfig+", "+secretRef, quickRetry, bothFamilies, "applyPolicy: {exportPolicy: {policies: [tag]}}"))
		waitCause(t, l, a, "likely password mismatch")
		setPassword(t, l, "change-me")
		waitHealthy(t, l, a, 1)
	})
	t.Run("three next hops for each family", func(t *testing.T) {
		waitThrough(t, l, web, l.Nodes...)
		reachAll(t, l, client, web)
		if reply, err := frr.Ask("bgpd", "show bgp ipv6 unicast "+host(web[1]).String()); err != nil || strings.Count(reply, "Community: 64600:10\n") != 3 {
			t.Errorf("FRR shows %s (error %v), want three paths with the community", reply, err)
		}
	})
	l.RunOrMend(t, "rolling restart", func(t *testing.T) { restartAll(t, l, client, web, 1) })
	t.Run("a deleted Service", func(t *testing.T) {
		l.CreateService(t, lab.Service{Name: "brief", Families: lab.DualStack})
		addrs := l.WaitAddresses(t, "brief", 2)
		waitThrough(t, l, addrs, l.Nodes...)
		l.DeleteService(t, "brief")
		waitThrough(t, l, addrs)
	})
	l.Kubectl(t, "label", "node", a.Name, "wired=true")
	t.Run("unnumbered", func(t *testing.T) {
		configure(t, l, plainGlobal, neighbor("neighborInterface: eth1, peerAsn: 64700", quickRetry, `nodeSelector: {matchLabels: {wired: "true"}}`))
		status := waitStatus(t, l, a, "it finds its peer", func(s *bgpv1.NodeStatus) bool {
			return s.Healthy && strings.HasSuffix(s.Neighbors[0].Address, "%eth1")
		})
		if got := status.Neighbors[0].Selector; got != "wired=true" {
			t.Errorf("the status gives the selector as %q", got)
		}
		for _, addr := range web {
			lab.Eventually(t, "the route uses the link", func() error {
				// FRR gives an IPv4 route the neighbour under a made-up IPv4 address.
				hops, err := kernelHops(l.Router, mainTable, host(addr))
				if err == nil && (len(hops) != 1 || hops[0] != wire.LinkLocal && hops[0] != netip.MustParseAddr("169.254.0.1")) {
					err = fmt.Errorf("%s goes through %v", addr, hops)
				}
				return err
			})
			client.WaitFetch(t, addr)
		}
	})
	t.Run("multihop BFD", func(t *testing.T) {
		const settings = `ebgpMultihop: {enabled: true}, bfd: {enabled: true, detectionMultiplier: 10}, nodeSelector: {matchLabels: {wired: "true"}}`
		configure(t, l, plainGlobal, "neighbors:", "- {config: {neighborAddress: 10.5.0.1, peerAsn: 64700}, "+settings+"}",
			`- {config: {neighborAddress: "2001:db8:5::1", peerAsn: 64700}, `+settings+"}")
		waitHealthy(t, l, a, 2)
		for _, n := range waitBFD(t, l, a, bgpv1.BFDUp).Neighbors {
			if !n.BFD.Multihop {
				t.Errorf("BFD with %s is not multihop", n.Address)
			}
		}
	})
}
