//go:build linux

package failover_test

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/election"
	"purelb/internal/kube"
	"purelb/internal/model/marks"
	"purelb/test/lab"
)

const leaseOnly = "purelb_election_lease_only_subnets"

func TestUnusualNetworks(t *testing.T) {
	t.Parallel()
	c := newCluster(t, lab.Options{})
	c.LAN.Isolate(t, lab.Hosts(c.Nodes...)...)
	for _, n := range c.Nodes {
		n.Purelb.Env = shortLeases
	}
	c.StartAll(t)
	c.acquainted(t)
	c.try(t, "nodes cannot hear each other", c.isolatedPorts)
	c.try(t, "kube-proxy in IPVS mode", c.ipvs)
	c.try(t, "a peer's clock is an hour out", c.skewedClock)
	c.try(t, "the wrong link dies", c.wrongLink)
	c.try(t, "probes are turned off", c.probesOff)
}

func (c *cluster) wantMode(t *testing.T, n *lab.Node, want election.Mode) {
	t.Helper()
	lab.Eventually(t, fmt.Sprintf("%s's Lease to say %s", n.Name, want), func() error {
		obj, err := kube.Leases.In(c.Kube, lab.Namespace).Get(t.Context(), marks.LeasePrefix+n.Name)
		if err != nil {
			return err
		}
		lease, err := marks.DecodeLease(obj)
		for _, p := range lease.Subnets {
			if p.Prefix == c.LAN.Subnet4 && p.Mode == want {
				return nil
			}
		}
		return fmt.Errorf("it says %+v (%w)", lease.Subnets, err)
	})
}

func waitRenewal(t *testing.T, n *lab.Node) {
	t.Helper()
	const renewals = "purelb_election_lease_renewals_total"
	before := n.Purelb.Metric(t, renewals)
	lab.Eventually(t, n.Name+" to renew its Lease", func() error {
		if n.Purelb.Metric(t, renewals) == before {
			return errors.New("not yet")
		}
		return nil
	})
}

func (c *cluster) isolatedPorts(t *testing.T) {
	victim := c.Nodes[0]
	capture := c.Client.Capture(t)
	addrs := c.serveOn(t, "isolated", victim)
	for _, n := range c.Nodes {
		c.wantMode(t, n, election.PeerUnheard)
		n.Purelb.WaitLog(t, "Leases alone decide")
	}
	waitRenewal(t, victim) // The restart then has the whole of the short Lease, not half.
	victim.Purelb.Restart(t)
	c.staysWith(t, 2*shortLease, victim, addrs...)
	for _, f := range capture.Announcements(addrs[0]) {
		if f.From != victim.Name {
			t.Errorf("a second node announced the address: %s", f)
		}
	}

	victim.PowerOff(t)
	for _, addr := range addrs {
		c.WaitHolder(t, addr, victim)
		c.WaitEvent(t, "isolated", "AddressMoved", addr.String(), "LeaseExpired")
	}
	c.LAN.Heal(t)
	boot(t, victim)
	c.acquainted(t)
	waitMetric(t, leaseOnly, 0, c.Nodes...)
}

// ipvs imitates kube-proxy, since the kernel may have neither IPVS nor dummy links.
func (c *cluster) ipvs(t *testing.T) {
	holder := c.Nodes[1]
	addr := c.serveOn(t, "ipvs", holder)[0]
	for _, n := range c.Nodes {
		n.Run(t, "ip", "link", "add", "kube-ipvs0", "type", "bridge")
	}
	for _, n := range c.Nodes {
		c.wantMode(t, n, election.AnswersAll)
	}
	for _, n := range c.Nodes {
		n.Run(t, "ip", "address", "add", addr.String()+"/32", "dev", "kube-ipvs0")
	}
	c.WaitEvent(t, holder.Name, "HostSetting", "arp_ignore", "strictARP")
	for _, n := range c.Nodes {
		n.Sysctl(t, "net/ipv4/conf/all/arp_ignore", "1")
		n.Sysctl(t, "net/ipv4/conf/all/arp_announce", "2")
	}
	waitMetric(t, leaseOnly, 0, c.Nodes...)
	c.staysWith(t, time.Second, holder, addr)

	c.DeleteService(t, "ipvs")
	c.LAN.WaitUnanswered(t, addr)
	for _, n := range c.Nodes {
		if got := n.Run(t, "ip", "address", "show", "dev", "kube-ipvs0"); !strings.Contains(got, addr.String()+"/32") || !strings.Contains(got, "valid_lft forever") {
			t.Errorf("kube-proxy's copy on %s was touched:\n%s", n.Name, got)
		}
		n.Run(t, "ip", "link", "del", "kube-ipvs0")
	}
}

// skewedClock writes the Lease of a node that runs PureLB, so that nothing but the Lease says whether it lives.
func (c *cluster) skewedClock(t *testing.T) {
	leases := kube.Leases.In(c.Kube, lab.Namespace)
	lease, err := leases.Create(t.Context(), &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{
			Name: marks.LeasePrefix + "old", Annotations: map[string]string{"purelb.io/subnets": c.LAN.Subnet4.String()},
		},
		Spec: coordinationv1.LeaseSpec{HolderIdentity: new("old"), LeaseDurationSeconds: new(int32(shortLease / time.Second))},
	})
	if err != nil {
		t.Fatal(err)
	}
	renew := func(skew time.Duration) (err error) {
		lease.Spec.RenewTime = new(metav1.NewMicroTime(time.Now().Add(skew)))
		lease, err = leases.Update(t.Context(), lease)
		return err
	}
	waitMetric(t, leaseOnly, 1, c.Nodes...) // Else the Service may reach an agent before the Lease does.
	addr := pick(&c.last4, append([]string{"old"}, names(c.Nodes...)...)...)
	c.create(t, "skew", addr)
	lab.Consistently(t, 2*shortLease, "the address to be left to the node whose clock is behind", func() error {
		if who := c.LAN.WhoHas(t, addr); len(who) > 0 {
			return fmt.Errorf("%v took it", who)
		}
		time.Sleep(shortLease / 8)
		return renew(-time.Hour)
	})
	if err := renew(time.Hour); err != nil {
		t.Fatal(err)
	}
	c.WaitEvent(t, "skew", "AddressMoved", "from old", "LeaseExpired")
	waitMetric(t, leaseOnly, 0, c.Nodes...)
}

func (c *cluster) wrongLink(t *testing.T) {
	second := c.AddNetwork(t, "second", "192.168.2.0/24", "2001:db8:2::/64")
	client, ports := second.AddHost(t, "client2", 100), map[*lab.Node]*lab.Port{}
	for i, n := range c.Nodes {
		ports[n] = second.Attach(t, n.Host, 11+i)
	}
	c.Apply(t, agentConfig("interfaces: [eth1]")+`---
apiVersion: purelb.io/v2
kind: ServiceGroup
metadata: {name: second, namespace: purelb-system}
spec: {local: {v4pool: {subnet: 192.168.2.0/24, pool: 192.168.2.200-192.168.2.210}}}
`)
	waitMetric(t, "purelb_election_local_subnet_count", 4, c.Nodes...)
	addr := netip.MustParseAddr("192.168.2.200")
	c.create(t, "second", addr)
	victim := c.WaitHolder(t, addr)
	c.WaitStandbys(t, victim, addr)
	untouched := c.serveOn(t, "first", victim)
	c.forbidMoves(t, victim, untouched...)

	ping := client.Ping(t, addr)
	ports[victim].CableOut(t)
	if gap := ping.Gap(t); gap > byWire {
		t.Errorf("%s was unreachable for %v", addr, gap)
	}
	c.WaitHolder(t, addr, victim)
	c.staysWith(t, time.Second, victim, untouched...)
}

func agentConfig(local string) string {
	return `
apiVersion: purelb.io/v2
kind: LBNodeAgent
metadata: {name: default, namespace: purelb-system}
spec: {local: {` + local + "}}\n"
}

func (c *cluster) probesOff(t *testing.T) {
	c.Apply(t, agentConfig("failover: {probeInterval: 0}"))
	sent := map[*lab.Node]float64{}
	for _, n := range c.Nodes {
		c.wantMode(t, n, election.ProbesOff)
		sent[n] = n.Purelb.Metric(t, "purelb_lbnodeagent_probes_sent_total")
	}
	capture := c.Nodes[0].Capture(t)
	holder := c.Nodes[2]
	c.staysWith(t, time.Second, holder, c.serveOn(t, "quiet", holder)...)
	for _, f := range capture.Frames() {
		if f.Kind == lab.ARPRequest && f.Sender.IsUnspecified() && strings.HasPrefix(f.From, "node-") {
			t.Errorf("a probe was sent: %s", f)
		}
	}
	for n, before := range sent {
		waitMetric(t, "purelb_lbnodeagent_probes_sent_total", int(before), n)
	}
}
