//go:build linux

package metallb

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"

	"purelb/test/lab"
)

// waitRoutes waits until BIRD has exactly these paths to a prefix, each written as its protocol, and then
// its communities, large communities and local preference.
func waitRoutes(t *testing.T, bird *lab.Bird, prefix string, want ...string) {
	t.Helper()
	lab.Eventually(t, "the routes to "+prefix, func() error {
		var got []string
		for _, r := range bird.Routes(t, netip.MustParsePrefix(prefix)) {
			a := r.Attributes
			got = append(got, strings.Join(strings.Fields(fmt.Sprintln(r.Protocol, a["community"], a["large_community"], a["local_pref"])), " "))
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			return fmt.Errorf("they are %q, want %q", got, want)
		}
		return nil
	})
}

func TestBGP(t *testing.T) {
	l := lab.New(t, lab.Options{Nodes: 2, KubeProxy: true, Enable: []string{"metallb"}})
	a, b, client := l.Nodes[0], l.Nodes[1], l.AddRemoteClient(t)
	const external = `local as 64501; neighbor as 64500; password "hunter2"; bfd on;`
	tor := l.Router.StartBird(t, `protocol bfd { interface "*" { multiplier 30; }; }`, lab.BirdPeer("a", a.IPv4, external), lab.BirdPeer("b", b.IPv4, external))
	coreHost := l.LAN.AddHost(t, "core", 60)
	core := coreHost.StartBird(t, lab.BirdPeer("a", a.IPv4, "local port 1179 as 64500; neighbor as 64500; passive;"))
	l.Kubectl(t, "label", "node", a.Name, "rack=a")
	corePeer := fmt.Sprintf("myASN: 64500, peerASN: 64500, peerAddress: %s, peerPort: 1179, nodeSelectors: [{matchLabels: {rack: x}}, {matchLabels: {rack: a}}]", coreHost.IPv4)
	l.Apply(t, "{apiVersion: v1, kind: Secret, type: kubernetes.io/basic-auth, metadata: {name: md5, namespace: metallb-system}, stringData: {password: hunter2}}\n---\n"+
		object("v1beta2 BGPPeer", "tor", fmt.Sprintf("myASN: 64500, peerASN: 64501, peerAddress: %s, holdTime: 1m30s, keepaliveTime: 0s, "+
			"passwordSecret: {name: md5}, bfdProfile: fast, dualStackAddressFamily: true", l.Router.IPv4))+
		object("BGPPeer", "core", corePeer)+
		object("BFDProfile", "fast", "receiveInterval: 200, detectMultiplier: 20, echoMode: true")+
		object("Community", "names", "communities: [{name: gold, value: '64500:100'}]")+
		object("IPAddressPool", "wan", "addresses: [203.0.113.1-203.0.113.254, '2001:db8:aa::1-2001:db8:aa::ff']")+
		object("BGPAdvertisement", "hosts", "ipAddressPools: [wan], peers: [tor], communities: [gold, 'large:64500:1:2']")+
		object("BGPAdvertisement", "summary", "ipAddressPools: [wan], peers: [core], aggregationLength: 24, localPref: 250, communities: ['64500:24']")+
		object("BGPAdvertisement", "lower", "ipAddressPools: [wan], peers: [core], aggregationLength: 24, localPref: 90"))
	l.StartAll(t, "all", "--metallb")
	const tagged = " (64500,100) (64500, 1, 2) 100"

	t.Run("each peer gets its own routes and attributes", func(t *testing.T) {
		l.CreateExpecting(t, lab.Service{Name: "web", Families: lab.DualStack}, "203.0.113.1", "2001:db8:aa::1")
		waitRoutes(t, tor, "203.0.113.1/32", "a"+tagged, "b"+tagged)
		waitRoutes(t, tor, "2001:db8:aa::1/128", "a"+tagged, "b"+tagged)
		waitRoutes(t, core, "203.0.113.0/24", "a (64500,24) 250")
		waitRoutes(t, tor, "203.0.113.0/24")
		waitRoutes(t, core, "203.0.113.1/32")
		for _, vip := range l.WaitAddresses(t, "web", 2) {
			client.WaitFetch(t, vip)
		}
	})

	t.Run("BFD follows the profile, but for echo mode", func(t *testing.T) {
		lab.Eventually(t, "the router has both BFD sessions", func() error {
			// BIRD prints its own interval, which is our receiveInterval, and 20 times our default of 300 ms.
			if sessions := tor.Ask(t, "show bfd sessions"); len(regexp.MustCompile(`Up .* 0\.200 +6\.000`).FindAllString(sessions, -1)) != 2 {
				return fmt.Errorf("it has %s", sessions)
			}
			return nil
		})
		l.WaitEvent(t, namespace+"/fast", "NoEffect", "echo mode is not supported")
	})

	t.Run("a pool is announced both ways", func(t *testing.T) {
		l.Apply(t, object("IPAddressPool", "both", "addresses: [192.168.1.240/32], autoAssign: false")+
			object("L2Advertisement", "both", "ipAddressPools: [both]")+
			object("BGPAdvertisement", "both", "ipAddressPools: [both], peers: [tor], nodeSelectors: [{matchLabels: {rack: a}}]"))
		vip := l.CreateExpecting(t, inPool("both", "both"), "192.168.1.240")[0]
		waitRoutes(t, tor, "192.168.1.240/32", "a 100")
		l.WaitHolder(t, vip)
		l.Client.WaitFetch(t, vip)
		client.WaitFetch(t, vip)
	})

	t.Run("a Service without endpoints is announced neither way", func(t *testing.T) {
		vip := addrs("192.168.1.240")[0]
		l.SetEndpoints(t, "both")
		waitRoutes(t, tor, "192.168.1.240/32")
		l.LAN.WaitUnanswered(t, vip)
		lab.WantText(t, l.CLI(t, "services").Stdout, "NO ENDPOINTS")
		l.SetEndpoints(t, "both", b)
		waitRoutes(t, tor, "192.168.1.240/32", "a 100")
		l.Client.WaitFetch(t, vip)
	})

	t.Run("a legacy pool announces itself", func(t *testing.T) {
		l.Apply(t, object("v1alpha1 AddressPool", "old", "protocol: bgp, autoAssign: false, addresses: [198.51.100.0/24], bgpAdvertisements: [{communities: [gold]}]"))
		l.CreateExpecting(t, inPool("old", "old"), "198.51.100.0")
		waitRoutes(t, tor, "198.51.100.0/32", "a (64500,100) 100", "b (64500,100) 100")
		waitRoutes(t, core, "198.51.100.0/32", "a (64500,100) 100")
	})

	t.Run("an edited alias changes the routes, and a deleted advertisement withdraws them", func(t *testing.T) {
		l.Apply(t, object("Community", "names", "communities: [{name: gold, value: '64500:7'}]"))
		waitRoutes(t, core, "198.51.100.0/32", "a (64500,7) 100")
		l.Kubectl(t, "-n", namespace, "delete", "bgpadvertisement", "both", "--wait=false")
		waitRoutes(t, tor, "192.168.1.240/32")
	})

	t.Run("validate sees what the controller serves", func(t *testing.T) {
		lab.WantText(t, l.CLI(t, "validate").OK(t), "PASS IPAddressPool metallb-system/wan", "WARN BFDProfile metallb-system/fast: spec.echoMode")
	})

	t.Run("the converted objects give the same addresses and routes", func(t *testing.T) {
		plan := l.CLI(t, "migrate", "--cluster", "--dry-run").OK(t)
		lab.WantText(t, plan, "ServiceGroup purelb-system/wan", "BGPConfiguration purelb-system/default", "Secret metallb-system/md5",
			"spec.peerPort: no equivalent", "large:64500:1:2", "spec.echoMode")
		if groups := l.Kubectl(t, "get", "servicegroups", "-A", "-o", "name"); groups != "" {
			t.Fatalf("a dry run made %s", groups)
		}
		lab.WantText(t, l.CLI(t, "migrate", "--cluster", "--yes", "--backup", l.WriteFile(t, "backup.yaml", "")).OK(t), "Services with the addresses that they had: 3")
		lab.WantText(t, l.CLI(t, "migrate", "--cluster", "--yes").OK(t), "Nothing to migrate")
		for _, n := range l.Nodes {
			n.Purelb.Restart(t, "all")
		}
		// The pool is not named "default", and still serves a Service that names none.
		l.CreateExpecting(t, lab.Service{Name: "after"}, "203.0.113.2")
		for _, prefix := range []string{"203.0.113.1/32", "203.0.113.2/32", "2001:db8:aa::1/128", "198.51.100.0/32"} {
			waitRoutes(t, tor, prefix, "a (64500,7) 100", "b (64500,7) 100")
		}
		client.WaitFetch(t, l.WaitAddresses(t, "web", 2)[0])
		l.Client.WaitFetch(t, addrs("192.168.1.240")[0])
	})
}
