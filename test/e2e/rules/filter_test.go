//go:build linux

package rules

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"purelb/test/lab"
)

// answers reports whether a new connection is accepted within 300 ms.
func answers(from *lab.Host, addr netip.Addr, port int) bool {
	ctx, cancel := context.WithTimeout(context.Background(), 300*time.Millisecond)
	defer cancel()
	conn, err := from.Dial(ctx, "tcp", netip.AddrPortFrom(addr, uint16(port)).String())
	return err == nil && conn.Close() == nil
}

func waitAnswers(t *testing.T, from *lab.Host, want bool, port int, addrs ...netip.Addr) {
	t.Helper()
	for _, addr := range addrs {
		lab.Eventually(t, fmt.Sprintf("port %d of %s to answer: %t", port, addr, want), func() error {
			if answers(from, addr, port) != want {
				return fmt.Errorf("that is %t", !want)
			}
			return nil
		})
	}
}

func wantClosed(t *testing.T, from *lab.Host, port int, addrs ...netip.Addr) {
	t.Helper()
	for _, addr := range addrs {
		if answers(from, addr, port) {
			t.Errorf("port %d answers on %s", port, addr)
		}
	}
}

func TestOnlyAServicesPortsAnswer(t *testing.T) {
	t.Parallel()
	const ssh = 22
	l := lab.New(t, lab.Options{Nodes: 2, KubeProxy: true, IPTablesOn: []string{"node-b"}})
	a, b := l.Nodes[0], l.Nodes[1]
	a.Listen(t, ssh)
	b.Listen(t, ssh)
	l.Client.ComputeChecksums(t)
	l.StartAll(t)
	l.Apply(t, lab.DefaultGroup)
	nodePort := int(l.CreateService(t, lab.Service{Name: "web", Families: lab.DualStack}).Spec.Ports[0].NodePort)
	vips := l.WaitAddresses(t, "web", 2)
	// servedBy waits until the Service's backend answers, and then asks ten times more.
	servedBy := func(t *testing.T, backend string) {
		t.Helper()
		for _, vip := range vips {
			fetch := func() error {
				page, err := l.Client.Fetch(vip)
				if err == nil && page.Backend != backend {
					err = fmt.Errorf("%s answered on %s", page.Backend, vip)
				}
				return err
			}
			lab.Eventually(t, "an answer from "+backend, fetch)
			for range 10 {
				lab.Must(t, fetch())
			}
		}
	}

	t.Run("SSH, NodePorts and hostPorts are closed, in iptables mode", func(t *testing.T) {
		moveTo(t, l, b, vips...)
		b.AddHostPort(t, 80)
		b.AddHostPort(t, 8443)
		servedBy(t, "control")
		for _, port := range []int{ssh, nodePort, 8443} {
			waitAnswers(t, l.Client, true, port, b.IPv4, b.IPv6)
			wantClosed(t, l.Client, port, vips...)
		}
		for _, vip := range vips {
			l.Client.Ping(t, vip)
		}
	})
	t.Run("a Service gets its connections from a hostPort, in nftables mode", func(t *testing.T) {
		moveTo(t, l, a, vips...)
		servedBy(t, "control")
		a.AddHostPort(t, 80)
		servedBy(t, "control")
		for _, own := range []netip.Addr{a.IPv4, a.IPv6} {
			if page := l.Client.WaitFetch(t, own); page.Backend != a.Name {
				t.Errorf("%s answers on the node's own address", page.Backend)
			}
		}
		wantClosed(t, l.Client, nodePort, vips...)

		l.EditService(t, "web", func(s *corev1.Service) { s.Spec.LoadBalancerSourceRanges = []string{"10.9.0.0/16", "fd09::/16"} })
		waitAnswers(t, l.Client, false, 80, vips...)
		l.EditService(t, "web", func(s *corev1.Service) { s.Spec.LoadBalancerSourceRanges = nil })
		servedBy(t, "control")

		l.SetEndpoints(t, "web")
		// A client takes longer than Fetch waits to heed an ICMPv6 refusal, with or without a hostPort.
		lab.Eventually(t, "a refusal, without endpoints", func() error {
			if _, err := l.Client.Fetch(vips[0]); !errors.Is(err, syscall.ECONNREFUSED) {
				return fmt.Errorf("the error is %w", err)
			}
			return nil
		})
		l.SetEndpoints(t, "web", b)
		servedBy(t, b.Name)
	})
	t.Run("without a NodePort, the node with the hostPort ranks last", func(t *testing.T) {
		l.SetEndpoints(t, "web", b)
		moveTo(t, l, a, vips...)
		l.CLI(t, "undrain", b.Name).OK(t)
		l.EditService(t, "web", func(s *corev1.Service) {
			s.Spec.AllocateLoadBalancerNodePorts, s.Spec.Ports[0].NodePort = new(false), 0
		})
		a.AddHostPort(t, 80)
		waitHeldBy(t, l, b, vips...)
		servedBy(t, b.Name)
		waitStatus(t, l, true, "node-a: a hostPort would take the connections to a Service's port 80/TCP")
	})
	t.Run("a Service that names the address in externalIPs keeps its port", func(t *testing.T) {
		waitStatus(t, l, false, "hostPort")
		moveTo(t, l, a, vips...)
		l.CreateService(t, lab.Service{Name: "guest", Edit: func(s *corev1.Service) {
			s.Spec.Type, s.Spec.ExternalIPs, s.Spec.Ports = corev1.ServiceTypeClusterIP, []string{vips[0].String()}, s.Spec.Ports[:1]
			s.Spec.Ports[0].Port = 8081
		}})
		waitAnswers(t, l.Client, true, 8081, vips[0])
		l.DeleteService(t, "guest")
		a.Listen(t, 8081)
		waitAnswers(t, l.Client, false, 8081, vips[0])

		// kube-proxy ignores a headless Service, so its port would lead to the node's own program.
		l.CreateService(t, lab.Service{Name: "headless", NoEndpoints: true, Edit: func(s *corev1.Service) {
			s.Spec.Type, s.Spec.ClusterIP, s.Spec.ExternalIPs, s.Spec.Ports = corev1.ServiceTypeClusterIP, corev1.ClusterIPNone, []string{vips[0].String()}, s.Spec.Ports[:1]
			s.Spec.Ports[0].Port = 8081
		}})
		defer l.DeleteService(t, "headless")
		lab.Consistently(t, time.Second, "the node's port to stay closed", func() error {
			if answers(l.Client, vips[0], 8081) {
				return errors.New("it answers")
			}
			return nil
		})
	})
	t.Run("the filter is there before the address", func(t *testing.T) {
		next := netip.MustParseAddr("192.168.1.200")
		l.Client.IP(t, fmt.Sprintf("neighbour add %s lladdr %s dev eth0", next, a.MAC))
		ctx, stop := context.WithCancel(t.Context())
		leaked := make(chan bool)
		go func() {
			found := false
			for ctx.Err() == nil && !found {
				attempt, cancel := context.WithTimeout(ctx, 2*time.Millisecond)
				conn, err := l.Client.Dial(attempt, "tcp", netip.AddrPortFrom(next, ssh).String())
				found = err == nil && conn.Close() == nil
				cancel()
			}
			leaked <- found
		}()
		l.CreateService(t, lab.Service{Name: "new", Annotations: map[string]string{"purelb.io/addresses": next.String()}})
		l.WaitHolder(t, next)
		stop()
		if <-leaked {
			t.Error("SSH answered on the new address")
		}
	})
	t.Run("a Service's port never leads to the node's own program", func(t *testing.T) {
		l.CreateService(t, lab.Service{Name: "git", Families: lab.DualStack, Edit: func(s *corev1.Service) {
			s.Labels, s.Spec.Ports[0].Port = map[string]string{"service.kubernetes.io/service-proxy-name": "absent"}, ssh
		}})
		defer l.DeleteService(t, "git")
		addrs := l.WaitAddresses(t, "git", 2)
		waitHeldBy(t, l, a, addrs...)
		wantClosed(t, l.Client, ssh, addrs...)
		l.EditService(t, "git", func(s *corev1.Service) { s.Labels = nil })
		waitAnswers(t, l.Client, true, ssh, addrs...)
	})
	t.Run("wiped annotations and a Node's status open nothing", func(t *testing.T) {
		l.Kubectl(t, "patch", "node", a.Name, "--subresource=status", "--type=json", "-p",
			fmt.Sprintf(`[{"op": "add", "path": "/status/addresses/-", "value": {"type": "InternalIP", "address": %q}}]`, vips[0]))
		l.EditService(t, "web", func(s *corev1.Service) { s.Annotations = nil })
		lab.Consistently(t, time.Second, "SSH being closed", func() error {
			if answers(l.Client, vips[0], ssh) {
				return fmt.Errorf("it answers on %s", vips[0])
			}
			return nil
		})
		servedBy(t, b.Name)
	})
	t.Run("an edited rule is repaired", func(t *testing.T) {
		a.Nft(t, "insert rule inet purelb prerouting accept")
		waitAnswers(t, l.Client, false, ssh, vips...)
	})
	t.Run("a restart without the API server opens nothing, and closes nothing", func(t *testing.T) {
		l.CutAPI(t, a.Host)
		defer l.HealAPI(t)
		a.Purelb.Stop(t)
		a.Purelb.Start(t)
		a.Purelb.WaitLog(t, "adopted the addresses")
		servedBy(t, b.Name)
		wantClosed(t, l.Client, ssh, vips...)
	})
	t.Run("switching it off removes the table", func(t *testing.T) {
		a.Purelb.Restart(t, "all", "--protect-host-ports=false")
		waitAnswers(t, l.Client, true, ssh, vips...)
	})
	t.Run("where the kernel refuses the table, the node serves and status says so", func(t *testing.T) {
		// A table that a living process owns is refused to all others.
		owner := a.Start(t, "sh", "-c", "(echo 'add table inet purelb { flags owner; }'; sleep 600) | nft -i")
		lab.Eventually(t, "the table to be taken", func() error {
			if tables := a.Run(t, "nft", "list", "tables"); !strings.Contains(tables, "inet purelb") {
				return fmt.Errorf("the tables are %s", tables)
			}
			return nil
		})
		a.Purelb.Restart(t, "all")
		waitStatus(t, l, true, "node-a: the node's own ports, such as SSH, answer on service addresses")
		servedBy(t, b.Name)
		owner.Kill(t)
		waitAnswers(t, l.Client, false, ssh, vips...)
		waitStatus(t, l, false, "SSH")
	})
	t.Run("cleanup removes our tables alone", func(t *testing.T) {
		a.Purelb.Stop(t)
		wantClosed(t, l.Client, ssh, vips...)
		a.Run(t, "purelb", "cleanup")
		if tables := a.Run(t, "nft", "list", "tables"); strings.Contains(tables, "purelb") || !strings.Contains(tables, "kube-proxy") {
			t.Errorf("the tables are:\n%s", tables)
		}
	})
}
