//go:build linux

// Package barelink tests links on which the nodes have no address, beside a real kube-proxy in both its modes.
package barelink

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"purelb/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m, lab.IPTables...) }

const (
	group = `{local: {
  v4pools: [{subnet: 10.5.0.0/24, pool: 10.5.0.1-10.5.0.9, interface: eth1, gateway: 10.5.0.1}],
  v6pools: [{subnet: "2001:db8:5::/64", pool: "2001:db8:5::a0-2001:db8:5::a9", interface: eth1, gateway: "%s"}]}}`
	metalLB = `{apiVersion: metallb.io/v1beta1, kind: IPAddressPool, metadata: {name: plant, namespace: metallb-system},
  spec: {autoAssign: false, addresses: [10.6.2.8/30, "2001:db8:6::a0/126"]}}
---
{apiVersion: metallb.io/v1beta1, kind: L2Advertisement, metadata: {name: plant, namespace: metallb-system}, spec: {interfaces: [%s]}}`

	// The router is a firewall that wants replies on the link where the request left.
	firewall = `table inet strict { chain forward { type filter hook forward priority 0;
  iifname "eth0" ip saddr 10.4.0.0/14 drop; iifname "eth0" ip6 saddr 2001:db8:4::/46 drop; }; }`
)

// reserved matches the addresses that stand for other nodes in an IPv4 ring.
var reserved = regexp.MustCompile(`\b24[0-7](\.\d+){3}`)

type site struct {
	*lab.Lab
	// The nodes have eth1 on vlan, which a ServiceGroup names, and eth2 on plant, which is for MetalLB.
	vlan, plant       *lab.Network
	near, far, worker *lab.Host
	vips              []netip.Addr
}

func TestLinkWithoutAddresses(t *testing.T) {
	s := &site{Lab: lab.New(t, lab.Options{KubeProxy: true, IPTablesOn: []string{"node-b"}, Enable: []string{"metallb"}})}
	s.vlan, s.plant = s.AddNetwork(t, "vlan", "10.5.0.0/24", "2001:db8:5::/64"), s.AddNetwork(t, "plant", "10.6.0.0/22", "2001:db8:6::/64")
	s.near, s.far, s.worker = s.vlan.AddHost(t, "near", 100), s.AddRemoteClient(t), s.plant.AddHost(t, "worker", 100)
	s.Router.Nft(t, firewall)
	s.Router.Sysctl(t, "net/ipv4/conf/"+s.vlan.Gateway.Interface+"/rp_filter", "1")
	for i, n := range s.Nodes {
		for _, network := range []*lab.Network{s.vlan, s.plant} {
			port := network.Attach(t, n.Host, 11+i)
			n.IP(t, "address flush scope global dev "+port.Interface)
		}
		n.Sysctl(t, "net/ipv4/conf/all/rp_filter", "1")
		n.Sysctl(t, "net/ipv4/conf/eth2/rp_filter", "2")
	}
	untouched := routing(t, s.Nodes[0])
	s.StartAll(t, "all", "--metallb")

	lab.Step(t, "a range names the link", s.testServed)
	t.Run("the commands know the link", s.testReported)
	t.Run("connections are kept", s.testKept)
	t.Run("routes are repaired", s.testRepaired)
	t.Run("the link goes down", s.testLinkDown)
	if t.Run("a MetalLB pool", s.testMetalLB) {
		t.Run("without IPv6", s.testWithoutIPv6)
	}
	t.Run("without the API server", s.testFailover)
	t.Run("cleanup", func(t *testing.T) {
		n := s.Nodes[0]
		n.Purelb.Stop(t)
		lab.WantText(t, n.Run(t, "purelb", "cleanup"), "removed the routes and rules for replies")
		if left := routing(t, n); left != untouched {
			t.Errorf("cleanup left:\n%s\nwant:\n%s", left, untouched)
		}
		if tables := n.Run(t, "nft", "list", "tables"); strings.Contains(tables, "purelb") {
			t.Errorf("cleanup left:\n%s", tables)
		}
	})
}

// routing shows all that the agent changes for a link, but for nftables.
func routing(t *testing.T, n *lab.Node) (text string) {
	t.Helper()
	for _, command := range []string{
		"ip -4 rule", "ip -6 rule", "ip -4 route show table all proto 112", "ip -6 route show table all proto 112", "ip -4 route",
		"ip -4 -brief address show dev eth1", "ip -4 neighbour show nud permanent", "cat /proc/sys/net/ipv4/conf/eth1/src_valid_mark",
	} {
		text += n.Run(t, strings.Fields(command)...)
	}
	return text
}

func (s *site) waitCLI(t *testing.T, words string, args ...string) {
	t.Helper()
	lab.Eventually(t, fmt.Sprintf("%s to say %q", args, words), func() error {
		if out := s.CLI(t, args...).Stdout; !strings.Contains(out, words) {
			return fmt.Errorf("it says:\n%s", out)
		}
		return nil
	})
}

// moveTo drains every other node until the node holds the addresses.
func (s *site) moveTo(t *testing.T, node *lab.Node, addrs ...netip.Addr) {
	t.Helper()
	for _, other := range s.Others(node) {
		s.CLI(t, "drain", other.Name, "--timeout=0").OK(t)
	}
	for _, addr := range addrs {
		s.WaitHolder(t, addr, s.Others(node)...)
	}
	for _, other := range s.Others(node) {
		s.CLI(t, "undrain", other.Name).OK(t)
	}
}

func (s *site) testServed(t *testing.T) {
	s.Apply(t, lab.Group(lab.Namespace, "default", fmt.Sprintf(group, s.vlan.Gateway.LinkLocal)))
	// The range's first address is the gateway's.
	s.vips = s.CreateExpecting(t, lab.Service{Name: "web", Families: lab.DualStack}, "10.5.0.2", "2001:db8:5::a0")
	// One node's pod serves, so that the others masquerade across the LAN.
	s.SetEndpoints(t, "web", s.Nodes[2])
	for _, holder := range s.Nodes {
		s.moveTo(t, holder, s.vips...)
		for _, from := range []*lab.Host{s.near, s.far, holder.Host, s.Others(holder)[0].Host} {
			for _, vip := range s.vips {
				from.WaitFetch(t, vip)
			}
		}
	}
}

func (s *site) testReported(t *testing.T) {
	s.waitCLI(t, "eth1", "inspect", "default/web")
	s.waitCLI(t, "a node's subnet covers 10.5.0.1-10.5.0.9", "validate")
	lab.Eventually(t, "status to be green", func() error {
		if status := s.CLI(t, "status"); status.Code != 0 || strings.Contains(status.Stdout, "rp_filter") {
			return fmt.Errorf("%v", status)
		}
		return nil
	})
	doctor := s.Nodes[0].Exec(t, lab.Command{Args: []string{"purelb", "doctor", "--kubeconfig", s.Kubeconfig}})
	lab.WantText(t, doctor.Stdout, "eth1 serves [10.5.0.0/24 2001:db8:5::/64] without an address there", "no sysctl stands in the way")
}

func (s *site) testKept(t *testing.T) {
	for _, n := range s.Nodes {
		for _, family := range []string{"ip", "ip6"} {
			lab.Eventually(t, n.Name+" to be in a ring of three on eth1", func() error {
				table := n.Exec(t, lab.Command{Args: []string{"nft", "list", "set", family, "purelb-ring", "members"}}).Stdout
				if strings.Count(table, "fe80::")+len(reserved.FindAllString(table, -1)) != 2 {
					return fmt.Errorf("it has:\n%s", table)
				}
				return nil
			})
		}
	}
	var connections []lab.Connection
	for _, holder := range s.Nodes {
		s.moveTo(t, holder, s.vips...)
		for _, vip := range s.vips {
			connections = append(connections, s.near.Connect(t, vip), s.far.Connect(t, vip))
		}
		for _, old := range s.Others(holder) {
			old.IP(t, "neighbour flush dev eth1") // It must find the clients again, without an address to ask from.
		}
		for _, c := range connections {
			if err := c.Check(); err != nil {
				t.Fatalf("after the move to %s, the connection from %s to %s broke: %v", holder.Name, c.LocalAddr(), c.RemoteAddr(), err)
			}
		}
	}
}

func (s *site) testRepaired(t *testing.T) {
	holder := s.WaitHolder(t, s.vips[0])
	before := slices.Sorted(strings.Lines(routing(t, holder)))
	holder.IP(t, "rule del priority 32001", "rule del priority 32000", "route flush table 28736", "neighbour flush dev eth1 nud permanent",
		"address del 127.0.0.112/32 dev eth1")
	holder.Run(t, "ip", "-6", "route", "flush", "table", "28737")
	holder.Nft(t, "delete table inet purelb-replies")
	lab.Eventually(t, "the repair", func() error {
		if now := slices.Sorted(strings.Lines(routing(t, holder))); !slices.Equal(now, before) {
			return fmt.Errorf("it has:\n%s\nwant:\n%s", now, before)
		}
		return nil
	})
	for _, vip := range s.vips {
		s.far.WaitFetch(t, vip)
	}

	holder.IP(t, "route replace blackhole default table 28736") // Another program's route is left alone, and reported.
	s.waitCLI(t, "table 28736: file exists", "status")
	s.waitCLI(t, "a setting of eth1 on "+holder.Name, "inspect", "default/web")
	holder.IP(t, "route del blackhole default table 28736")
	s.far.WaitFetch(t, s.vips[0])
}

func (s *site) testLinkDown(t *testing.T) {
	holder := s.WaitHolder(t, s.vips[0])
	holder.IP(t, "link set eth1 down")
	for _, vip := range s.vips {
		s.WaitHolder(t, vip, holder)
		s.far.WaitFetch(t, vip)
	}
	holder.IP(t, "link set eth1 up", "address replace "+holder.Ports[1].LinkLocal.String()+"/64 dev eth1 nodad")
	s.moveTo(t, holder, s.vips...)
	for _, vip := range s.vips {
		s.far.WaitFetch(t, vip)
	}
}

func (s *site) testMetalLB(t *testing.T) {
	s.Apply(t, "{apiVersion: v1, kind: Namespace, metadata: {name: metallb-system}}\n---\n"+fmt.Sprintf(metalLB, ""))
	plc := lab.Service{Name: "plc", Families: lab.DualStack, Annotations: map[string]string{"metallb.io/address-pool": "plant"}}
	vips := s.CreateExpecting(t, plc, "10.6.2.8", "2001:db8:6::a0")
	s.WaitEvent(t, "plc", "InterfaceNotNamed", "on eth0", "clients on eth2")
	s.waitCLI(t, "clients on eth2 cannot reach it", "inspect", "default/plc")
	s.waitCLI(t, "clients on eth2 cannot reach it", "status")

	s.Apply(t, fmt.Sprintf(metalLB, "eth2"))
	for _, vip := range vips {
		s.WaitHolder(t, vip)
		s.worker.WaitFetch(t, vip) // It is outside the /24 of the IPv4 address.
	}
}

func (s *site) testWithoutIPv6(t *testing.T) {
	vip := netip.MustParseAddr("10.6.2.9") // The last one is not handed out again at once.
	s.DeleteService(t, "plc")
	s.WaitDeleted(t, "plc")
	for _, n := range s.Nodes {
		n.Sysctl(t, "net/ipv6/conf/eth2/disable_ipv6", "1")
	}
	s.CreateExpecting(t, lab.Service{Name: "plc4", Annotations: map[string]string{"metallb.io/address-pool": "plant"}}, vip.String())
	s.waitCLI(t, "NoIPv6", "election")
	s.waitCLI(t, "turn IPv6 on", "status")
	s.WaitHolder(t, vip)
	s.worker.WaitFetch(t, vip)
}

func (s *site) testFailover(t *testing.T) {
	holder := s.Nodes[1]
	s.moveTo(t, holder, s.vips...)
	s.WaitStandbys(t, holder, s.vips...)
	s.StopAPI(t)
	holder.Purelb.Stop(t)
	holder.Purelb.Start(t)
	holder.Purelb.WaitMetric(t, "purelb_election_local_subnet_count", 6) // Two on each link.
	lab.Consistently(t, 2*time.Second, "the restarted agent to keep its addresses", func() error {
		for vip, names := range s.Holders(t, s.vips...) {
			if !slices.Equal(names, []string{holder.Name}) {
				return fmt.Errorf("%s is on %v", vip, names)
			}
		}
		return nil
	})
	meter, pingers := s.vlan.Meter(t), []*lab.Pinger{s.near.Ping(t, s.vips[0]), s.far.Ping(t, s.vips[1])}
	since := holder.PowerOff(t)
	for i, vip := range s.vips {
		s.WaitHolder(t, vip, holder)
		t.Logf("%s was away for %v", vip, pingers[i].Gap(t))
		s.near.WaitFetch(t, vip)
		s.far.WaitFetch(t, vip)
	}
	peak := meter.Peak(since)
	t.Logf("the busiest second had %d ARP and neighbour discovery frames", len(peak))
	if len(peak) >= 15 {
		t.Errorf("that is over the budget: %v", peak)
	}
}
