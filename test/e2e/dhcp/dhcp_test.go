//go:build linux

// Package dhcp_test leases addresses from dnsmasq and from ISC's server, with the controller off the LAN.
package dhcp_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"purelb/dhcp"
	"purelb/internal/model/marks"
	"purelb/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m, "dnsmasq", "dhcpd") }

func group(name, spec string) string {
	return fmt.Sprintf("---\napiVersion: purelb.io/v2\nkind: ServiceGroup\nmetadata: {name: %s, namespace: purelb-system}\nspec: {dhcp: {%s}}\n", name, spec)
}

func inGroup(name string) map[string]string {
	return map[string]string{"purelb.io/service-group": name}
}

// macOf follows the manual.
func macOf(identity string) string {
	sum := sha256.Sum256([]byte(identity))
	return "02:" + net.HardwareAddr(sum[:5]).String()
}

type site struct {
	*lab.Lab
	controller *lab.Host
	dnsmasq    *lab.Process
	// hosts is dnsmasq's file of reservations, and leases its database.
	hosts, leases string
}

// newSite has the addresses of node-a and node-c reserved, and node-b's leased to a client that sends no identifier.
func newSite(t *testing.T) (s *site, second *lab.Network) {
	s = &site{Lab: lab.New(t, lab.Options{KubeProxy: true})}
	second = s.AddNetwork(t, "second", "192.168.2.0/24", "2001:db8:2::/64")
	for i, n := range s.Nodes {
		second.Attach(t, n.Host, 11+i)
	}
	second.Attach(t, s.Client, 100)
	a, b, c := s.Nodes[0], s.Nodes[1], s.Nodes[2]
	s.hosts = s.WriteFile(t, "hosts", fmt.Sprintf("%s,%s\n%s,%s\n%s,192.168.1.170\n%s,192.168.1.172\n%s,%s\n",
		a.MAC, a.IPv4, c.MAC, c.IPv4, macOf("site/default/web"), macOf("site/default/brief"), macOf("site/default/taken"), s.Client.IPv4))
	s.leases = s.WriteFile(t, "leases", fmt.Sprintf("%d %s %s node-b *\n", time.Now().Add(time.Hour).Unix(), b.MAC, b.IPv4))
	s.startDnsmasq(t)
	s.Apply(t, group("default", "clusterName: site")+group("second", "interface: eth1")+
		group("snooped", "interface: eth1, useNodeMAC: true")+group("by-mac", "useNodeMAC: true"))
	s.StartAll(t, "agent")
	s.controller = s.AddRemoteClient(t)
	s.controller.Purelb.Start(t, "controller")
	return s, second
}

func (s *site) startDnsmasq(t *testing.T) {
	s.dnsmasq = s.Router.Start(t, "dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--port=0", "--bind-interfaces", "--interface="+s.LAN.Gateway.Interface,
		"--no-ping", "--dhcp-authoritative", "--dhcp-range=192.168.1.150,192.168.1.169,10m", "--dhcp-option=option:T1,3",
		"--dhcp-range=192.168.1.180,192.168.1.199,10m", "--dhcp-hostsfile="+s.hosts, "--dhcp-leasefile="+s.leases)
	s.dnsmasq.WaitLog(t, "IP range")
}

func (s *site) startISC(t *testing.T, network *lab.Network, leases string) *lab.Process {
	conf := s.WriteFile(t, "dhcpd.conf", `authoritative; ping-check false; min-lease-time 2; default-lease-time 8; max-lease-time 8;
subnet 192.168.2.0 netmask 255.255.255.0 { range 192.168.2.150 192.168.2.159; }`)
	p := s.Router.Start(t, "dhcpd", "-4", "-d", "--no-pid", "-cf", conf, "-lf", leases, network.Gateway.Interface)
	p.WaitLog(t, "Server starting service")
	return p
}

func (s *site) serve(t *testing.T, svc lab.Service) netip.Addr {
	t.Helper()
	s.CreateService(t, svc)
	addr := s.WaitAddresses(t, svc.Name, 1)[0]
	s.Client.WaitFetch(t, addr)
	return addr
}

func (s *site) waitRecord(t *testing.T, name, what string, ok func(dhcp.Record) bool) {
	t.Helper()
	lab.Eventually(t, what, func() error {
		if records := marks.ReadDHCP(s.Service(t, name)); len(records) != 1 || !ok(records[0]) {
			return fmt.Errorf("%s has %+v", name, records)
		}
		return nil
	})
}

// waitRenewal waits until dnsmasq acknowledges addr once more.
func (s *site) waitRenewal(t *testing.T, addr netip.Addr) {
	t.Helper()
	count := func() int {
		return strings.Count(s.dnsmasq.Log(), fmt.Sprintf("DHCPACK(%s) %s ", s.LAN.Gateway.Interface, addr))
	}
	before := count()
	lab.Eventually(t, "a renewal", func() error {
		if count() == before {
			return fmt.Errorf("%s has had %d", addr, before)
		}
		return nil
	})
}

// readLeases returns dnsmasq's database, which is empty for a moment whenever dnsmasq rewrites it.
func (s *site) readLeases(t *testing.T) (text string) {
	t.Helper()
	lab.Eventually(t, "dnsmasq's database", func() error {
		text = lab.ReadFile(t, s.leases)
		if text == "" {
			return errors.New("it is empty")
		}
		return nil
	})
	return text
}

func (s *site) logged(kind string, addr netip.Addr) string {
	return fmt.Sprintf("DHCP%s(%s) %s ", kind, s.LAN.Gateway.Interface, addr)
}

func (s *site) wantNever(t *testing.T, addr netip.Addr, kinds ...string) {
	t.Helper()
	for _, kind := range kinds {
		if strings.Contains(s.dnsmasq.Log(), s.logged(kind, addr)) {
			t.Errorf("the server got a %s for %s", kind, addr)
		}
	}
}

func TestDHCP(t *testing.T) {
	s, second := newSite(t)
	web := netip.MustParseAddr("192.168.1.170")

	lab.Step(t, "a reservation made in advance", func(t *testing.T) {
		s.CreateService(t, lab.Service{Name: "taken"})
		if got := s.serve(t, lab.Service{Name: "web"}); got != web {
			t.Fatalf("web has %s", got)
		}
	})
	t.Run("the server and the commands show the lease", func(t *testing.T) {
		lab.WantText(t, s.readLeases(t), macOf("site/default/web")+" 192.168.1.170 web-default 01:"+macOf("site/default/web"))
		lab.Eventually(t, "inspect to find all well", func() error {
			if r := s.CLI(t, "inspect", "default/web"); r.Code != 0 {
				return fmt.Errorf("%v", r)
			}
			return nil
		})
		lab.WantText(t, s.CLI(t, "inspect", "default/web").Stdout, "site/default/web", macOf("site/default/web"), "Server:         192.168.1.1", "Expires:")
		lab.WantText(t, s.Kubectl(t, "get", "sg", "-n", "purelb-system", "default"), "DHCP", "Local")
		if finalizers := s.Service(t, "web").Finalizers; len(finalizers) > 0 {
			t.Errorf("web has the finalizers %v", finalizers)
		}
	})
	var meanwhile sync.WaitGroup
	defer meanwhile.Wait()
	meanwhile.Go(func() { t.Run("ISC's server on another link", func(t *testing.T) { testISC(t, s, second) }) })
	t.Run("sharers have one lease, which lasts until the last one goes", func(t *testing.T) {
		shared := map[string]string{"purelb.io/allow-shared-ip": "dns", "purelb.io/dhcp-hostname": "Resolver"}
		s.CreateService(t, lab.Service{Name: "udp", Annotations: shared, Edit: func(svc *corev1.Service) {
			svc.Spec.Ports = []corev1.ServicePort{{Name: "dns", Port: 53, Protocol: corev1.ProtocolUDP}}
		}})
		addr := s.serve(t, lab.Service{Name: "tcp", Annotations: shared})
		if got := s.WaitAddresses(t, "udp", 1)[0]; got != addr {
			t.Fatalf("the sharers have %s and %s", got, addr)
		}
		lab.WantText(t, s.readLeases(t), fmt.Sprintf("%s %s resolver", macOf("site//dns"), addr))
		s.DeleteService(t, "udp")
		s.waitRenewal(t, addr)
		s.wantNever(t, addr, "RELEASE")
		s.EditService(t, "tcp", func(svc *corev1.Service) { svc.Spec.Type = corev1.ServiceTypeClusterIP })
		s.dnsmasq.WaitLog(t, s.logged("RELEASE", addr))
	})
	t.Run("a node's own address is left alone", func(t *testing.T) {
		s.CreateService(t, lab.Service{Name: "by-mac", Annotations: inGroup("by-mac")})
		s.WaitEvent(t, "by-mac", "AllocationFailed", "own address of node", "useNodeMAC")
		lab.WantText(t, s.CLI(t, "inspect", "default/by-mac").Stdout, "PENDING", "goes by MAC")
	})
	t.Run("a waiting Service that becomes a ClusterIP loses its condition", func(t *testing.T) {
		s.EditService(t, "by-mac", func(svc *corev1.Service) { svc.Spec.Type = corev1.ServiceTypeClusterIP })
		lab.Eventually(t, "the condition to go", func() error {
			if conditions := s.Service(t, "by-mac").Status.Conditions; len(conditions) > 0 {
				return fmt.Errorf("it has %v", conditions)
			}
			return nil
		})
	})
	t.Run("a Service that goes while its address is probed gives that back", func(t *testing.T) {
		brief := netip.MustParseAddr("192.168.1.172")
		s.CreateService(t, lab.Service{Name: "brief", NoEndpoints: true})
		s.dnsmasq.WaitLog(t, s.logged("ACK", brief))
		s.DeleteService(t, "brief")
		s.dnsmasq.WaitLog(t, s.logged("RELEASE", brief))
	})
	t.Run("kube-vip's Service keeps its address, until it asks for a pool's", func(t *testing.T) {
		old := netip.MustParseAddr("192.168.1.190")
		s.CreateService(t, lab.Service{Name: "kube-vip", Annotations: map[string]string{
			"kube-vip.io/ignore": "true", "kube-vip.io/loadbalancerIPs": "0.0.0.0", "kube-vip.io/requestedIP": old.String(), "kube-vip.io/vipHost": "node-b",
		}})
		s.Kubectl(t, "patch", "service", "kube-vip", "--subresource=status", "-p", `{"status": {"loadBalancer": {"ingress": [{"ip": "192.168.1.190"}]}}}`)
		s.EditService(t, "kube-vip", func(svc *corev1.Service) { delete(svc.Annotations, "kube-vip.io/ignore") })
		s.Client.WaitFetch(t, old)
		s.Apply(t, `---
{apiVersion: purelb.io/v2, kind: ServiceGroup, metadata: {name: fixed, namespace: purelb-system},
  spec: {local: {v4pool: {subnet: 192.168.1.0/24, pool: 192.168.1.50-192.168.1.59}}}}`)
		s.EditService(t, "kube-vip", func(svc *corev1.Service) { svc.Annotations["purelb.io/service-group"] = "fixed" })
		s.EditService(t, "kube-vip", func(svc *corev1.Service) { delete(svc.Annotations, "kube-vip.io/loadbalancerIPs") })
		s.dnsmasq.WaitLog(t, s.logged("RELEASE", old))
		s.Client.WaitFetch(t, s.WaitAddresses(t, "kube-vip", 1)[0])
	})
	t.Run("an address in use is declined", func(t *testing.T) {
		s.WaitEvent(t, "taken", "AllocationFailed", s.Client.IPv4.String(), "declined")
		s.dnsmasq.WaitLog(t, s.logged("DECLINE", s.Client.IPv4))
		s.Client.WaitFetch(t, s.WaitAddresses(t, "taken", 1)[0])
	})
	t.Run("a refusal brings a new address", func(t *testing.T) {
		old := s.WaitAddresses(t, "taken", 1)[0]
		lab.Must(t, os.WriteFile(s.hosts, []byte(strings.Replace(lab.ReadFile(t, s.hosts), s.Client.IPv4.String(), "192.168.1.171", 1)), 0o644))
		s.dnsmasq.Signal(t, syscall.SIGHUP)
		s.WaitEvent(t, "taken", "DHCPLeaseLost", old.String(), "refused")
		s.Client.WaitFetch(t, netip.MustParseAddr("192.168.1.171"))
		s.LAN.WaitUnanswered(t, old)
	})
	t.Run("a Service made again gets the same address", func(t *testing.T) {
		s.DeleteService(t, "web")
		s.dnsmasq.WaitLog(t, s.logged("RELEASE", web))
		if got := s.serve(t, lab.Service{Name: "web"}); got != web {
			t.Fatalf("web has %s", got)
		}
	})
	meanwhile.Wait()
	t.Run("a condition that is wiped between two leaders comes back, with the lease", func(t *testing.T) {
		s.controller.Purelb.Stop(t)
		s.Kubectl(t, "patch", "service", "web", "--subresource=status", "--type=merge", "-p", `{"status": {"conditions": null}}`)
		for range 2 { // Time enough for a RELEASE.
			s.waitRenewal(t, netip.MustParseAddr("192.168.1.171"))
		}
		if leases := s.readLeases(t); !strings.Contains(leases, web.String()) {
			t.Errorf("%s is in use, and the server has only\n%s", web, leases)
		}
		s.controller.Purelb.Start(t, "controller")
		s.waitRecord(t, "web", "a renewed lease", func(r dhcp.Record) bool {
			return r.Identity == "site/default/web" && r.Lease.Addr == web && r.Lease.By != ""
		})
		s.Client.WaitFetch(t, web)
		for _, e := range s.Events(t, "web") {
			if e.Reason == "AddressOutsidePool" || e.Reason == "DHCPLeaseLost" {
				t.Errorf("web got %s: %s", e.Reason, e.Message)
			}
		}
	})
	failedOver := t.Run("renewal and failover need no API server, and failover no DHCP server", func(t *testing.T) {
		s.controller.Purelb.Restart(t)
		holder := s.WaitHolder(t, web)
		s.WaitStandbys(t, holder, web)
		s.StopAPI(t)
		s.waitRenewal(t, web)
		// The others stay away until the holder has shown that it renews by its state file alone.
		for _, n := range s.Others(holder) {
			n.Nft(t, `table netdev mute { chain out { type filter hook egress device eth0 priority 0; udp dport 67 drop; }; }`)
		}
		holder.Purelb.Restart(t)
		s.waitRenewal(t, web)
		s.WaitStandbys(t, holder, web)
		holder.PowerOff(t)
		next := s.WaitHolder(t, web, holder)
		s.Client.WaitFetch(t, web)
		next.Nft(t, "delete table netdev mute")
		s.waitRenewal(t, web)
		s.StartAPI(t)
		s.waitRecord(t, "web", "the new holder's report", func(r dhcp.Record) bool { return r.Lease.By == next.Name && r.Lease.Addr == web })
	})
	if failedOver {
		t.Run("the new leader serves, and has changed no address", func(t *testing.T) {
			if got := s.serve(t, lab.Service{Name: "late"}); got == web || s.WaitAddresses(t, "web", 1)[0] != web {
				t.Errorf("late has %s, and web %v", got, lab.Addresses(s.Service(t, "web")))
			}
		})
	}

	t.Run("the nodes' own leases are as they were", func(t *testing.T) {
		for _, n := range s.Nodes {
			s.wantNever(t, n.IPv4, "REQUEST", "DECLINE", "RELEASE")
		}
		lab.WantText(t, s.readLeases(t), fmt.Sprintf("%s %s ", s.Nodes[1].MAC, s.Nodes[1].IPv4))
		if got := strings.Count(s.dnsmasq.Log(), s.logged("RELEASE", web)); got != 1 {
			t.Errorf("%s was released %d times, and its Service deleted once", web, got)
		}
	})
}

func testISC(t *testing.T, s *site, network *lab.Network) {
	leases := s.WriteFile(t, "dhcpd.leases", "")
	server := s.startISC(t, network, leases)
	s.CreateService(t, lab.Service{Name: "snooped", Annotations: inGroup("snooped")})
	s.CreateService(t, lab.Service{Name: "idle", Annotations: inGroup("second"), Local: true, NoEndpoints: true})
	s.WaitAddresses(t, "idle", 1)
	idle := marks.ReadDHCP(s.Service(t, "idle"))[0]
	addr := s.serve(t, lab.Service{Name: "isc", Annotations: inGroup("second")})
	t.Run("with the node's MAC", func(t *testing.T) {
		other := s.WaitAddresses(t, "snooped", 1)[0]
		s.Client.WaitFetch(t, other)
		if !network.Subnet4.Contains(addr) || !network.Subnet4.Contains(other) || addr == other {
			t.Fatalf("the Services have %s and %s", addr, other)
		}
		server.WaitLog(t, fmt.Sprintf("DHCPACK on %s to %s ", other, s.Node(marks.ReadDHCP(s.Service(t, "snooped"))[0].Lease.By).Ports[1].MAC))
		s.DeleteService(t, "snooped")
		server.WaitLog(t, "DHCPRELEASE of "+other.String())
	})
	t.Run("doctor gets an offer from each server", func(t *testing.T) {
		doctor := s.Nodes[2].Exec(t, lab.Command{Args: []string{"purelb", "doctor", "--node-name", s.Nodes[2].Name}, Env: []string{"KUBECONFIG=" + s.Kubeconfig}})
		lab.WantText(t, doctor.Stdout, `pool "default": the server 192.168.1.1 offers`, `pool "second": the server 192.168.2.1 offers`)
	})
	t.Run("an address that no node holds is renewed", func(t *testing.T) {
		s.waitRecord(t, "idle", "a renewal", func(r dhcp.Record) bool { return r.Lease.Version > idle.Lease.Version })
		s.DeleteService(t, "idle")
	})

	server.Kill(t)
	s.WaitEvent(t, "isc", "DHCPNotRenewed", addr.String(), "192.168.2.1")
	if !slices.ContainsFunc(s.Nodes, func(n *lab.Node) bool { return n.Purelb.Metric(t, "purelb_dhcp_leases_overdue") > 0 }) {
		t.Error("no node counts an overdue lease")
	}
	network.WaitUnanswered(t, addr)
	s.WaitEvent(t, "isc", "DHCPLeaseLost", addr.String(), "expired")
	s.WaitAddresses(t, "isc", 0)
	s.startISC(t, network, leases)
	s.Client.WaitFetch(t, s.WaitAddresses(t, "isc", 1)[0])
	s.DeleteService(t, "isc")
}
