package nft

import (
	"net/netip"
	"reflect"
	"testing"
	"time"

	"github.com/google/nftables"

	"purelb/test/lab"
)

func TestWhatOtherRulesSay(t *testing.T) {
	const (
		kubeProxy = `table ip kube-proxy { map service-nodeports { type inet_proto . inet_service : verdict; }; }; `
		primary   = `table ip kube-proxy { set nodeport-ips { type ipv4_addr; elements = { 192.0.2.9, 127.0.0.1 }; }; }; `
		anywhere  = `table ip kube-proxy { chain services { fib daddr type local meta l4proto . th dport vmap @service-nodeports; }; }; `
		hostPorts = `table inet cni { chain early { type nat hook prerouting priority -100; jump ports; }
			chain ports { tcp dport 80 dnat ip to 10.0.0.2; ip daddr 192.0.2.9 tcp dport 81 dnat ip to 10.0.0.2; tcp dport 82 accept; }; }; `
		later = `table ip late { chain late { type nat hook prerouting priority -90; udp dport 53 dnat to 10.0.0.2; }; }; `
	)
	port80 := map[Port]bool{{Protocol: TCP, Number: 80}: true}
	for _, c := range []struct {
		name, rules string
		iptables    [][]string
		want        otherRules
	}{
		{"no kube-proxy", hostPorts, nil, otherRules{}},
		{"iptables mode", hostPorts + "table ip nat { chain KUBE-SERVICES { }; }", nil, otherRules{kubeProxy: true}},
		{"NodePorts on one address", kubeProxy + primary + hostPorts + later, nil,
			otherRules{kubeProxy: true, hostPorts: port80, servesNodePorts: true, nodePortAddress: netip.MustParseAddr("127.0.0.1")}},
		{"NodePorts on every address", kubeProxy + anywhere + hostPorts, nil, otherRules{kubeProxy: true, hostPorts: port80, servesNodePorts: true}},
		{"a kube-proxy that we do not know", "table ip kube-proxy { }; " + hostPorts, nil, otherRules{kubeProxy: true, hostPorts: port80}},
		{"legacy iptables mode", "table ip other { }", [][]string{{"--new", "KUBE-SERVICES"}}, otherRules{kubeProxy: true}},
		{"hostPorts in legacy iptables", kubeProxy + anywhere, [][]string{{"--new", "CNI-DN-1"}},
			otherRules{kubeProxy: true, hostPorts: map[Port]bool{}, hiddenHostPorts: true, servesNodePorts: true}},
	} {
		t.Run(c.name, func(t *testing.T) {
			defer run(t, "nft", "flush ruleset")
			run(t, "nft", c.rules)
			for _, args := range c.iptables {
				run(t, append([]string{"iptables-legacy", "--table=nat"}, args...)...)
				defer run(t, "iptables-legacy", "--table=nat", "--delete-chain")
			}
			var k kernel
			defer k.close()
			c.want.tracksMidstream = true
			lab.Must(t, k.do(func(conn *nftables.Conn) error {
				if got := readOtherRules(conn, families[0]); !reflect.DeepEqual(got, c.want) {
					t.Errorf("got %+v, want %+v", got, c.want)
				}
				return nil
			}))
		})
	}
}

// Administrators, and programs that save the rule set, must be able to read every table of ours and load it again.
func TestNftReadsBackEveryTable(t *testing.T) {
	defer run(t, "nft", "flush ruleset")
	r, now := newRules(Options{}), time.Now()
	defer r.Close()
	r.filter.enable()
	for i, addr := range []netip.Addr{web4, web6} {
		r.bypasses[i].update(map[netip.Addr][]Port{addr: {{TCP, 80, 30080}}},
			otherRules{hostPorts: map[Port]bool{{Protocol: TCP, Number: 80}: true}, servesNodePorts: true, nodePortAddress: addr.Next()})
		r.rings[i].setRings(now, map[int][]netip.Addr{1: {addr.Next()}}, true)
	}
	for _, table := range r.tables() {
		table.sync(&r.kernel, now)
		lab.Must(t, table.err)
	}
	saved := run(t, "nft", "list ruleset")
	run(t, "nft", "flush ruleset")
	run(t, "nft", saved)
}
