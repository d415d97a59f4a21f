//go:build linux

// Package controlplane tests the API server's floating address, in front of three real API servers.
package controlplane

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/kube"
	"purelb/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m, "kubeadm") }

var address6 = netip.MustParseAddr("2001:db8:1::10")

type site struct {
	*lab.ControlPlane
	control []*lab.Node
	worker  *lab.Node
	flags   []string
}

// holder waits until one node has the IPv4 address, and it is none of those given. It sends nothing.
func (s *site) holder(t *testing.T, not ...*lab.Node) (holder *lab.Node) {
	t.Helper()
	lab.Eventually(t, "one holder", func() error {
		names := s.Holders(t, s.Address)[s.Address]
		if len(names) != 1 || slices.Contains(not, s.Node(names[0])) {
			return fmt.Errorf("the address is on %v", names)
		}
		holder = s.Node(names[0])
		return nil
	})
	if holder == s.worker {
		t.Fatal("a worker holds the address")
	}
	return holder
}

// stays requires that no other node announces the address while do runs.
func (s *site) stays(t *testing.T, do func(holder *lab.Node)) {
	t.Helper()
	holder, capture := s.holder(t), s.Client.Capture(t)
	do(holder)
	for _, frame := range capture.Announcements(s.Address) {
		if frame.From != holder.Name {
			t.Errorf("%s took the address from %s", frame.From, holder.Name)
		}
	}
	if now := s.holder(t); now != holder {
		t.Fatalf("the address has moved from %s to %s", holder.Name, now.Name)
	}
}

// waitReady waits until each control node has heard that so many API servers are ready.
func (s *site) waitReady(t *testing.T, count int) {
	t.Helper()
	for _, n := range s.control {
		n.Purelb.WaitMetric(t, "purelb_control_plane_api_server_ready", count)
	}
}

func (s *site) waitStatus(t *testing.T, parts ...string) {
	t.Helper()
	lab.Eventually(t, "status", func() error {
		out := s.CLI(t, "status").String()
		if i := slices.IndexFunc(parts, func(part string) bool { return !strings.Contains(out, part) }); i >= 0 {
			return fmt.Errorf("it lacks %q:\n%s", parts[i], out)
		}
		return nil
	})
}

func TestAddressForTheAPIServer(t *testing.T) {
	c := lab.NewControlPlane(t, lab.Options{Nodes: 4, KubeProxy: true})
	s := &site{ControlPlane: c, control: c.Nodes[:3], worker: c.Nodes[3]}
	s.flags = []string{"--control-plane-address", c.Address.String(), "--control-plane-address", address6.String(), "--control-plane-port=6443", "--control-plane-port=9345"}
	t.Run("bad input", s.badInput)
	lab.Step(t, "before Kubernetes, in kube-vip's place", s.bootstrap)
	t.Run("ports", s.ports)
	t.Run("a copy on another node", s.staleCopy)
	t.Run("an API server hangs", s.hang)
	t.Run("the IPv6 address moves too", s.hangOverIPv6)
	t.Run("etcd stops", s.noQuorum)
	lab.Step(t, "a kubeconfig arrives", s.kubeconfigArrives)
	if t.Run("a Service shares the address", s.share) {
		t.Run("a drain", s.drain)
		t.Run("a static pod beside the agent", s.staticPod)
	}
	lab.Step(t, "a pod stops with its API server", s.podShutdown)
	t.Run("a loss of power", s.powerLoss)
}

func (s *site) badInput(t *testing.T) {
	n := s.Nodes[0]
	for value, want := range map[string]string{
		n.IPv4.String(): "is this node's own address", "192.168.1.1": "is this node's gateway", "10.9.9.9": "is in no subnet of this node",
		"192.168.1.255": "broadcast address", "192.168.1.10/24": "is not an IP address", "192.168.1.10,192.168.1.9": "second of its family",
	} {
		r := n.Exec(t, lab.Command{Args: []string{"purelb", "agent"}, Env: []string{"PURELB_CONTROL_PLANE_ADDRESS=" + value}})
		if lab.WantText(t, r.String(), "--control-plane-address", want); r.Code == 0 {
			t.Errorf("%s is accepted", value)
		}
	}
}

// bootstrap starts with the address on a node as kube-vip puts it there.
func (s *site) bootstrap(t *testing.T) {
	first := s.Nodes[0]
	first.IP(t, fmt.Sprintf("address add %s/32 dev eth0 preferred_lft 0", s.Address))
	s.stays(t, func(*lab.Node) {
		s.StartAll(t, append([]string{"all"}, s.flags...)...)
		s.StartAPIServer(t, first)
		first.IP(t, fmt.Sprintf("address del %s/32 dev eth0", s.Address)) // kube-vip stops.
		s.holder(t)
		s.StartAPIServer(t, s.Nodes[1])
		s.StartAPIServer(t, s.Nodes[2], "--anonymous-auth=false") // As k3s has it.
		s.waitReady(t, 3)
	})
	s.Nodes[2].Purelb.WaitLog(t, "refuses to say whether it is ready")
	s.Kubectl(t, "get", "namespaces")
	s.WaitHolder(t, address6, s.worker)
	lab.WantText(t, s.Nodes[1].Exec(t, lab.Command{Args: []string{"purelb", "doctor"}}).String(), "192.168.1.10 on node-a", "node-a, node-b, node-c")
}

func (s *site) ports(t *testing.T) {
	for port, open := range map[uint16]bool{9345: true, 22: false} {
		defer s.holder(t).Listen(t, int(port)).Close()
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		conn, err := s.Client.Dial(ctx, "tcp", netip.AddrPortFrom(s.Address, port).String())
		if cancel(); (err == nil) != open {
			t.Errorf("port %d: %v", port, err)
		} else if open {
			conn.Close()
		}
	}
}

func (s *site) staleCopy(t *testing.T) {
	s.stays(t, func(holder *lab.Node) {
		other := s.control[(slices.Index(s.control, holder)+1)%len(s.control)]
		other.IP(t, fmt.Sprintf("address add %s/32 dev eth0 preferred_lft 0", s.Address))
		holder.Purelb.WaitLog(t, fmt.Sprintf("both %s and %s answer for %s", holder.Name, other.Name, s.Address))
		holder.Purelb.WaitMetric(t, "purelb_control_plane_problems", 1)
		lab.WantText(t, holder.Exec(t, lab.Command{Args: []string{"purelb", "doctor"}}).String(), "address is in trouble")
		other.IP(t, fmt.Sprintf("address del %s/32 dev eth0", s.Address))
		holder.Purelb.WaitMetric(t, "purelb_control_plane_problems", 0)
	})
}

func (s *site) hang(t *testing.T) {
	holder := s.holder(t)
	s.APIServers[holder].Pause(t)
	defer s.APIServers[holder].Resume(t) // For the next test, if this one fails.
	s.holder(t, holder).Purelb.WaitLog(t, "APIServerDown")
	s.Kubectl(t, "get", "namespaces")
	s.stays(t, func(*lab.Node) {
		s.APIServers[holder].Resume(t)
		s.waitReady(t, 3)
	})
}

func (s *site) hangOverIPv6(t *testing.T) {
	holder := s.WaitHolder(t, address6, s.worker)
	s.waitAPI(t, address6) // The client now has the holder's MAC.
	s.APIServers[holder].Pause(t)
	defer s.APIServers[holder].Resume(t) // For the next test, if this one fails.
	s.WaitHolder(t, address6, holder, s.worker)
	s.waitAPI(t, address6)
	s.holder(t, holder)
	s.APIServers[holder].Resume(t)
	s.waitReady(t, 3)
}

// waitAPI waits until the client completes a handshake with an API server at addr.
func (s *site) waitAPI(t *testing.T, addr netip.Addr) {
	t.Helper()
	lab.Eventually(t, "an API server at "+addr.String(), func() error {
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		conn, err := s.Client.Dial(ctx, "tcp", netip.AddrPortFrom(addr, 6443).String())
		if err != nil {
			return err
		}
		defer conn.Close()
		return tls.Client(conn, &tls.Config{InsecureSkipVerify: true}).HandshakeContext(ctx)
	})
}

func (s *site) noQuorum(t *testing.T) {
	blind := s.Nodes[2] // It cannot tell that its server is unready, and so rightly takes the address.
	blind.Purelb.Stop(t)
	if s.holder(t) == blind {
		blind.Purelb.Start(t)
		blind.Purelb.WaitReady(t)
		blind.Purelb.Signal(t, syscall.SIGUSR1)
		s.holder(t, blind)
		blind.Purelb.Stop(t)
	}
	defer s.Etcd.Resume(t) // For the next test, if this one fails.
	s.stays(t, func(holder *lab.Node) {
		s.Etcd.Pause(t)
		holder.Purelb.WaitMetric(t, "purelb_control_plane_api_server_ready", 0)
		holder.Purelb.Restart(t)
		holder.Purelb.WaitLog(t, "API server is not ready")
	})
	s.Etcd.Resume(t)
	blind.Purelb.Start(t)
	s.waitReady(t, 3)
}

func (s *site) kubeconfigArrives(t *testing.T) {
	s.stays(t, func(holder *lab.Node) {
		s.Join(t)
		s.Apply(t, lab.Group(lab.Namespace, "default", "{local: {v4pool: {subnet: 192.168.1.0/24, pool: 192.168.1.9-192.168.1.10}}}"))
		s.waitStatus(t, "4/4 agents", "192.168.1.10 on "+holder.Name+"; API servers: node-a Ready, node-b Ready, node-c Ready\n")
		lab.WantText(t, holder.Exec(t, lab.Command{Args: []string{"purelb", "doctor", "--kubeconfig", s.Kubeconfig}}).String(), "192.168.1.10 on "+holder.Name)
		for _, n := range s.Nodes {
			n.Purelb.Restart(t)
		}
		s.waitReady(t, 3)
	})
}

func (s *site) share(t *testing.T) {
	s.Client.WaitFetch(t, s.CreateExpecting(t, lab.Service{Name: "first"}, "192.168.1.9")[0])
	s.CreateService(t, lab.Service{Name: "second"})
	s.WaitEvent(t, "second", "AllocationFailed")
	s.DeleteService(t, "second")
	byName := map[string]string{"purelb.io/addresses": s.Address.String()}
	s.CreateService(t, lab.Service{Name: "greedy", Annotations: byName, Edit: func(svc *corev1.Service) { svc.Spec.Ports[0].Port = 9345 }})
	s.WaitEvent(t, "greedy", "AllocationFailed", "floating address", "9345")
	s.DeleteService(t, "greedy")
	s.stays(t, func(holder *lab.Node) {
		s.CreateExpecting(t, lab.Service{Name: "ingress", Annotations: byName}, s.Address.String())
		s.Client.WaitFetch(t, s.Address)
		s.waitStatus(t, "2/2 OK", "Overall: OK")
		lab.WantText(t, s.CLI(t, "inspect", "ingress").OK(t), holder.Name)
	})
}

func (s *site) drain(t *testing.T) {
	holder := s.holder(t)
	kept, api := s.Client.Connect(t, s.Address), s.dialAPI(t)
	s.CLI(t, "drain", holder.Name).OK(t)
	s.holder(t, holder)
	s.Client.WaitFetch(t, s.Address)
	lab.Must(t, kept.Check())
	wantReset(t, api)
	s.stays(t, func(*lab.Node) { s.CLI(t, "undrain", holder.Name).OK(t) })
	s.Reconnect(t)
}

func (s *site) dialAPI(t *testing.T) net.Conn {
	t.Helper()
	conn, err := s.Client.Dial(t.Context(), "tcp", netip.AddrPortFrom(s.Address, 6443).String())
	lab.Must(t, err)
	secure := tls.Client(conn, &tls.Config{InsecureSkipVerify: true})
	t.Cleanup(func() { conn.Close() })
	lab.Must(t, secure.Handshake())
	return secure
}

func wantReset(t *testing.T, conn net.Conn) {
	t.Helper()
	lab.Must(t, conn.SetDeadline(time.Now().Add(lab.Patience)))
	_, err := conn.Write([]byte("GET /livez HTTP/1.1\r\nHost: api\r\n\r\n"))
	if err == nil {
		_, err = conn.Read(make([]byte, 1))
	}
	if !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("a connection to the last holder gives %v, want a reset", err)
	}
}

// staticPod runs the holder as kubeadm's users do: the address is the static pod's flag, and the DaemonSet's agent has none.
func (s *site) staticPod(t *testing.T) {
	s.stays(t, func(holder *lab.Node) {
		holder.Purelb.Stop(t)
		pod := holder.Start(t, append([]string{"purelb", "agent"}, s.flags...)...)
		pod.WaitLog(t, "API server is ready")
		holder.Purelb.Start(t, "all")
		pod.WaitLog(t, "leaving the API server's address to this node's agent")
		holder.Purelb.WaitLog(t, "API server is ready")
		s.waitStatus(t, "192.168.1.10 on "+holder.Name, "Overall: OK")
		holder.Purelb.Stop(t)
		lab.WantText(t, holder.Exec(t, lab.Command{Args: []string{"purelb", "cleanup"}}).String(), "first remove its static pod")
		holder.Purelb.Start(t, "all", "--control-plane-address=192.168.1.8")
		s.waitStatus(t, "192.168.1.10 on "+holder.Name, "192.168.1.8 is ignored")
		holder.Purelb.Stop(t)
		holder.Purelb.Start(t, "all")
		holder.Purelb.WaitLog(t, "API server is ready")
		pod.Stop(t)
		s.Client.WaitFetch(t, s.Address)
	})
}

func (s *site) podShutdown(t *testing.T) {
	holder := s.holder(t)
	s.waitReady(t, 3)
	s.APIServers[holder].Kill(t)
	holder.Purelb.Stop(t)
	s.holder(t, holder)
	s.control = slices.DeleteFunc(slices.Clone(s.control), func(n *lab.Node) bool { return n == holder })
	s.Reconnect(t)
}

func (s *site) powerLoss(t *testing.T) {
	holder := s.holder(t)
	s.waitReady(t, 2)
	services := kube.Watch(t.Context(), kube.Services.In(s.Kube, ""), kube.TrimService)
	lab.Must(t, services.Wait(t.Context()))
	api := s.dialAPI(t)
	holder.PowerOff(t)
	s.holder(t, holder)
	wantReset(t, api)
	// The watch shares its connection with these requests, so their first packet ends it.
	lab.Eventually(t, "the API", func() error {
		_, err := kube.Nodes.In(s.Kube, "").List(t.Context())
		return err
	})
	s.CreateService(t, lab.Service{Name: "after"})
	lab.Eventually(t, "the watch to go on", func() error {
		if services.Get("default/after") == nil {
			return errors.New("it has not seen the new Service")
		}
		return nil
	})
}
