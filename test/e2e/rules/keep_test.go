//go:build linux

package rules

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"purelb/test/lab"
)

// connect opens three connections to each address.
func connect(t *testing.T, from *lab.Host, addrs ...netip.Addr) (all []lab.Connection) {
	t.Helper()
	for _, addr := range slices.Repeat(addrs, 3) {
		all = append(all, from.Connect(t, addr))
	}
	return all
}

func wantKept(t *testing.T, connections []lab.Connection) {
	t.Helper()
	for i, c := range connections {
		if err := c.Check(); err != nil {
			t.Fatalf("connection %d of %d broke: %v", i+1, len(connections), err)
		}
	}
}

func wantReset(t *testing.T, connections []lab.Connection) {
	t.Helper()
	for _, c := range connections {
		if err := c.Check(); !errors.Is(err, syscall.ECONNRESET) {
			t.Fatalf("the connection to %s gives %v, want a reset", c.RemoteAddr(), err)
		}
	}
}

// wantLateReset is wantReset for connections that may hang for a while first.
func wantLateReset(t *testing.T, connections []lab.Connection) {
	t.Helper()
	for _, connection := range connections {
		lab.Must(t, connection.SetDeadline(time.Now().Add(lab.Patience)))
		_, err := connection.Write([]byte("hello"))
		lab.Must(t, err)
	}
	for _, connection := range connections {
		if _, err := connection.Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNRESET) {
			t.Errorf("the connection to %s gives %v, want a reset", connection.RemoteAddr(), err)
		}
	}
}

// keepBusy uses the connections all the time, until the returned function is called.
func keepBusy(t *testing.T, connections []lab.Connection) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var users sync.WaitGroup
	for _, c := range connections {
		users.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
				if err := c.Check(); err != nil {
					t.Errorf("a busy connection to %s broke: %v", c.RemoteAddr(), err)
					return
				}
			}
		})
	}
	stop = func() {
		cancel()
		users.Wait()
	}
	t.Cleanup(stop)
	return stop
}

// echoAndClose sends 8 MiB and then a FIN, and requires the same bytes and then a FIN to come back.
func echoAndClose(t *testing.T, c lab.Connection) {
	t.Helper()
	sent := make([]byte, 8<<20)
	_, _ = rand.Read(sent) // It never fails.
	lab.Must(t, c.SetDeadline(time.Now().Add(lab.Patience)))
	written := make(chan error, 1)
	go func() {
		_, err := c.Write(sent)
		written <- errors.Join(err, c.Conn.(interface{ CloseWrite() error }).CloseWrite())
	}()
	echoed, err := io.ReadAll(c)
	err = errors.Join(err, <-written)
	if err != nil || !bytes.Equal(echoed, sent) {
		t.Fatalf("%d of %d bytes came back from %s: %v", len(echoed), len(sent), c.RemoteAddr(), err)
	}
}

const agentSettings = `{apiVersion: purelb.io/v2, kind: LBNodeAgent, metadata: {name: default, namespace: purelb-system}, spec: {local: {%s}}}`

func TestConnectionsSurviveAMove(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Options{KubeProxy: true, IPTablesOn: []string{"node-b"}})
	a, b, c := l.Nodes[0], l.Nodes[1], l.Nodes[2]
	remote := l.AddRemoteClient(t)
	remote.ComputeChecksums(t)
	for _, n := range l.Nodes {
		n.Sysctl(t, "net/ipv4/conf/all/rp_filter", "1")
	}
	l.StartAll(t)
	l.Apply(t, lab.DefaultGroup)
	l.CreateService(t, lab.Service{Name: "web", Families: lab.DualStack})
	vips := l.WaitAddresses(t, "web", 2)
	l.Apply(t, lab.Group(lab.Namespace, "routed", `{remote: {v4pools: [{subnet: 198.18.0.0/24, pool: 198.18.0.1-198.18.0.9, aggregation: /32}],
			v6pools: [{subnet: "2001:db8:aa::/64", pool: "2001:db8:aa::1-2001:db8:aa::9", aggregation: /128}]}}`))
	l.CreateService(t, lab.Service{Name: "routed", Families: lab.DualStack, Annotations: map[string]string{"purelb.io/service-group": "routed"}})
	routed := l.WaitAddresses(t, "routed", 2)
	l.WaitRing(t, l.Nodes, vips...)
	undrainAll := func(t *testing.T) {
		for _, n := range l.Nodes {
			l.CLI(t, "undrain", n.Name).OK(t)
		}
	}

	t.Run("drain counts the connections, and waits for them", func(t *testing.T) {
		moveTo(t, l, a, vips...)
		undrainAll(t)
		connections := connect(t, l.Client, vips...)
		l.Kubectl(t, "cordon", a.Name)
		defer l.Kubectl(t, "uncordon", a.Name)
		waitStatus(t, l, true, "cordoned: node-a; 6 connection(s) still pass through node-a")
		for _, vip := range vips {
			l.WaitHolder(t, vip, a)
		}
		wantKept(t, connections)
		lab.WantText(t, l.CLI(t, "drain", a.Name).OK(t), "node-a: 6 connection(s) still pass through it", "node-a: drained")
		wantKept(t, connections)
		if count := a.Purelb.Metric(t, "purelb_lbnodeagent_service_connections"); count != 6 {
			t.Errorf("the metric is %v, want 6", count)
		}
		if result := l.CLI(t, "drain", a.Name, "--wait-connections", "--timeout=2s"); result.Code == 0 || !strings.Contains(result.Stderr, "still pass through node-a") {
			t.Errorf("with connections open, %v", result)
		}
		for _, connection := range connections {
			connection.Close()
		}
		lab.WantText(t, l.CLI(t, "drain", a.Name, "--wait-connections", "--timeout=1m").OK(t), "node-a: 0 connection(s)")
		waitStatus(t, l, false, "not kept")
	})
	t.Run("several moves in a row, with large transfers both ways", func(t *testing.T) {
		var connections []lab.Connection
		var downloads []*lab.Download
		for _, n := range []*lab.Node{a, b, c, a} {
			moveTo(t, l, n, vips...)
			wantKept(t, connections)
			for _, d := range downloads {
				d.WaitMore(t, 256<<10)
			}
			connections = slices.Concat(connections, connect(t, remote, vips...))
			if n == b {
				downloads = []*lab.Download{remote.Download(t, vips[0], 20*time.Millisecond), l.Client.Download(t, vips[1], 20*time.Millisecond)}
			}
		}
		for _, i := range []int{6, 7, 12, 13} { // One of each family through node-b, and through node-c.
			echoAndClose(t, connections[i])
		}
	})
	t.Run("a rebalance and the exclusion label", func(t *testing.T) {
		l.CreateService(t, lab.Service{Name: "more"})
		defer l.DeleteService(t, "more")
		addrs := slices.Concat(vips, l.WaitAddresses(t, "more", 1))
		moveTo(t, l, a, addrs...)
		undrainAll(t)
		connections := connect(t, l.Client, addrs...)
		stop := keepBusy(t, connections)
		lab.Eventually(t, "a rebalance to take an address from node-a", func() error {
			result := l.CLI(t, "rebalance")
			if !slices.ContainsFunc(addrs, func(addr netip.Addr) bool { return l.WaitHolder(t, addr) != a }) {
				return fmt.Errorf("%v", result)
			}
			return nil
		})
		const exclude = "node.kubernetes.io/exclude-from-external-load-balancers"
		l.Kubectl(t, "label", "node", a.Name, exclude+"=")
		defer l.Kubectl(t, "label", "node", a.Name, exclude+"-")
		for _, addr := range addrs {
			l.WaitHolder(t, addr, a)
		}
		stop()
		wantKept(t, connections)
	})
	t.Run("a kept download hears that its packets are too big", func(t *testing.T) {
		moveTo(t, l, a, vips...)
		downloads := []*lab.Download{remote.Download(t, vips[0], 10*time.Millisecond), remote.Download(t, vips[1], 10*time.Millisecond)}
		moveTo(t, l, c, vips...)
		l.Router.IP(t, "link set eth1 mtu 1300")
		defer l.Router.IP(t, "link set eth1 mtu 1500")
		for _, d := range downloads {
			d.WaitMore(t, 1<<20)
		}
	})
	t.Run("a Local Service's pod moves", func(t *testing.T) {
		undrainAll(t)
		l.CreateService(t, lab.Service{Name: "local", Families: lab.DualStack, Local: true, On: []*lab.Node{a}})
		defer l.DeleteService(t, "local")
		addrs := l.WaitAddresses(t, "local", 2)
		var connections []lab.Connection
		for _, n := range l.Nodes {
			l.SetEndpoints(t, "local", n)
			waitHeldBy(t, l, n, addrs...)
			connections = slices.Concat(connections, connect(t, remote, addrs...))
			wantKept(t, connections)
		}
	})
	t.Run("strays go round once, and harm no connection", func(t *testing.T) {
		moveTo(t, l, a, vips...)
		connections := connect(t, l.Client, vips[0])
		moveTo(t, l, b, vips...)
		wantKept(t, connections)

		const unusedPort = 999
		arrivals := countArrivals(t, l, unusedPort)
		sendStrays(t, l.Client, unusedPort, vips[0], 64)
		lab.Eventually(t, "the stray to come to node-b, to the others, and back", func() error {
			if got := arrivals(); got != len(l.Nodes)+1 {
				return fmt.Errorf("it arrived %d times", got)
			}
			return nil
		})
		var everyTTL []int
		for ttl := 1; ttl <= 255; ttl++ {
			everyTTL = append(everyTTL, ttl)
		}
		sendStrays(t, l.Client, unusedPort, vips[0], everyTTL...)
		lab.Consistently(t, 300*time.Millisecond, "no stray making more than one round", func() error {
			if got, limit := arrivals(), (1+len(everyTTL))*(len(l.Nodes)+1); got > limit {
				return fmt.Errorf("they arrived %d times, and the limit is %d", got, limit)
			}
			return nil
		})

		// These are far outside the window of a connection that node-a tracks. node-b would answer with a reset.
		sendStrays(t, l.Client, netip.MustParseAddrPort(connections[0].LocalAddr().String()).Port(), vips[0], slices.Repeat([]int{64}, 20)...)
		stop := keepBusy(t, connections)
		sendStrays(t, l.Client, unusedPort, vips[0], slices.Repeat([]int{64}, 20000)...)
		stop()
		wantKept(t, connections)
	})
	t.Run("without the API server, through restarts, a false failover and a death", func(t *testing.T) {
		moveTo(t, l, a, vips...)
		throughA := connect(t, remote, vips...)
		moveTo(t, l, c, vips...)
		throughC := connect(t, remote, vips...)
		undrainAll(t)
		l.WaitStandbys(t, c, vips...)
		l.CutAPI(t, lab.Hosts(l.Nodes...)...)
		defer l.HealAPI(t)

		stop := keepBusy(t, throughA)
		for _, n := range l.Nodes {
			n.Purelb.Kill(t)
		}
		for _, n := range l.Nodes {
			n.Purelb.Start(t)
			n.Purelb.WaitLog(t, "local addresses may use this interface")
		}
		lab.Consistently(t, 2500*time.Millisecond, "the connections working", func() error { return throughC[0].Check() })
		stop()

		c.CableOut(t)
		for _, vip := range vips {
			l.WaitHolder(t, vip, c)
		}
		c.CableIn(t)
		l.WaitRing(t, l.Nodes, vips...)
		wantKept(t, slices.Concat(throughA, throughC))

		c.PowerOff(t)
		wantReset(t, throughC)
		wantKept(t, throughA)
	})
	t.Run("a router's next hops change", func(t *testing.T) {
		if c.Purelb.Running() {
			c.PowerOff(t)
		}
		l.Router.Sysctl(t, "net/ipv4/fib_multipath_hash_policy", "1")
		l.Router.Sysctl(t, "net/ipv6/fib_multipath_hash_policy", "1")
		var peers []string
		for i, n := range l.Nodes {
			peers = append(peers, lab.BirdPeer(fmt.Sprint("node", i), n.IPv4, "local as 64700; neighbor as 64600;"))
		}
		l.Router.StartBird(t, peers...)
		l.Apply(t, `{apiVersion: bgp.purelb.io/v1, kind: BGPConfiguration, metadata: {name: default, namespace: purelb-system}, spec: {global: {asn: 64600},
			neighbors: [{config: {neighborAddress: 192.168.1.1, peerAsn: 64700}, afiSafis: [{family: ipv4-unicast, enabled: true}, {family: ipv6-unicast, enabled: true}]}]}}`)
		waitNextHops := func(want int) {
			t.Helper()
			for i, addr := range routed {
				lab.Eventually(t, fmt.Sprintf("the router to have %d next hops", want), func() error {
					if route := l.Router.Run(t, "ip", []string{"-4", "-6"}[i], "route", "show", addr.String()); strings.Count(route, "via") != want {
						return fmt.Errorf("it has %s", route)
					}
					return nil
				})
			}
		}
		waitNextHops(2)
		connections := connect(t, remote, slices.Repeat(routed, 3)...)
		stop := keepBusy(t, connections)
		c.PowerOn(t)
		c.Purelb.Start(t)
		waitNextHops(3)
		l.CLI(t, "drain", a.Name).OK(t)
		waitNextHops(2)
		stop()
		wantKept(t, connections)
	})
	t.Run("a death behind a stopped agent causes resets, and no long hang", func(t *testing.T) {
		l.WaitRing(t, l.Nodes, vips...)
		moveTo(t, l, c, vips...)
		connections := connect(t, remote, vips...)
		moveTo(t, l, a, vips...)
		b.Purelb.Kill(t)
		defer b.Purelb.Start(t)
		wantKept(t, connections)
		c.PowerOff(t)
		defer func() {
			c.PowerOn(t)
			c.Purelb.Start(t)
		}()
		wantLateReset(t, connections)
	})
	t.Run("one field turns it off", func(t *testing.T) {
		l.WaitRing(t, l.Nodes, vips...)
		moveTo(t, l, a, vips...)
		connections := connect(t, remote, vips...)
		l.Apply(t, fmt.Sprintf(agentSettings, "keepConnections: false"))
		defer l.Apply(t, fmt.Sprintf(agentSettings, "keepConnections: true"))
		waitStatus(t, l, true, "connections are not kept on node-a, node-b, node-c: the LBNodeAgent's spec.local.keepConnections is false")
		if tables := a.Run(t, "nft", "list", "tables"); strings.Contains(tables, "purelb-ring") {
			t.Errorf("the tables are:\n%s", tables)
		}
		moveTo(t, l, b, vips...)
		wantReset(t, connections)
		lab.WantText(t, l.CLI(t, "drain", a.Name, "--wait-connections").OK(t), "connection(s) are not kept: the LBNodeAgent's")
	})
	t.Run("a node's firewall that drops passed packets causes resets, and no hang", func(t *testing.T) {
		l.WaitRing(t, l.Nodes, vips...)
		moveTo(t, l, a, vips...)
		connections := connect(t, remote, vips...)
		c.Nft(t, `table inet hardened { chain output { type filter hook output priority filter; meta l4proto tcp ct state untracked drop; }; }`)
		moveTo(t, l, c, vips...)
		wantReset(t, connections)
		waitStatus(t, l, true, "connections are not kept on node-c: the node's firewall drops")
		c.Nft(t, "delete table inet hardened")
		c.Purelb.Stop(t) // It would try again only after a minute.
		c.Purelb.Start(t)
	})
	t.Run("a switch that begins to drop passed packets causes resets, and no hang", func(t *testing.T) {
		l.WaitRing(t, l.Nodes, vips...)
		moveTo(t, l, a, vips...)
		connections := connect(t, remote, vips...)
		moveTo(t, l, b, vips...)
		wantKept(t, connections)
		l.LAN.Filter(t, fmt.Sprintf("ether saddr %s ip saddr != %s drop", b.MAC, l.LAN.Subnet4))
		l.LAN.Filter(t, fmt.Sprintf("ether saddr %s ip6 saddr != { %s, fe80::/10 } drop", b.MAC, l.LAN.Subnet6))
		wantLateReset(t, connections)
		waitStatus(t, l, true, "connections are not kept on node-b: the network drops packets")

		b.Purelb.Stop(t)
		b.Purelb.Start(t)
		b.Purelb.WaitLog(t, "the network drops packets") // It finds out before it has passed any.
	})
	t.Run("status names a node that has no kube-proxy, and a router on a link without a ring", func(t *testing.T) {
		a.IP(t, "link add uplink type veth peer name router")
		a.IP(t, "address add 10.9.0.2/24 dev uplink")
		a.IP(t, "link set uplink up")
		a.IP(t, "link set router up")
		l.Apply(t, `{apiVersion: bgp.purelb.io/v1, kind: BGPConfiguration, metadata: {name: default, namespace: purelb-system},
			spec: {global: {asn: 64600}, neighbors: [{config: {neighborAddress: 10.9.0.1, peerAsn: 64700}}]}}`)
		waitStatus(t, l, true, "connections are not kept on node-a: a BGP peer is on uplink")
		c.KubeProxy.Stop(t)
		c.Nft(t, "delete table ip kube-proxy; delete table ip6 kube-proxy")
		waitStatus(t, l, true, "connections are not kept on node-c: the node has no rules of kube-proxy")
		lab.Eventually(t, "node-c to have no rules for a ring", func() error {
			if tables := c.Run(t, "nft", "list", "tables"); strings.Contains(tables, "purelb-ring") {
				return fmt.Errorf("it has:\n%s", tables)
			}
			return nil
		})
	})
}
