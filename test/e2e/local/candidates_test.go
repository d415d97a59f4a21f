//go:build linux

package local

import (
	"fmt"
	"net/netip"
	"slices"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"purelb/election"
	"purelb/internal/kube"
	"purelb/internal/model/marks"
	"purelb/test/lab"
)

// settle is long enough for a move that should not happen to show.
const settle = time.Second

func TestCandidates(t *testing.T) {
	l := start(t, lab.Options{})
	l.Apply(t, lab.DefaultGroup)
	t.Run("the address follows the one pod", l.testOnePod)
	t.Run("a terminating endpoint is the last resort", l.testTerminating)
	t.Run("node affinity follows the pods, and does without", l.testAffinity)
	t.Run("a shared address goes where both Services have pods", l.testSharedLocal)
	t.Run("excluded nodes are avoided while others exist", l.testExclusion)
	t.Run("drain moves addresses and lasts until undrain", l.testDrain)
	t.Run("drain says what cannot move", l.testDrainStuck)
	t.Run("a host that shuts down hands over", l.testShutdown)
	t.Run("a second network", l.testSecondNetwork)
	t.Run("a wrong node name is explained", func(t *testing.T) {
		l.Control.Purelb.Start(t, "agent", "--node-name=nod-a")
		l.Control.Purelb.WaitLog(t, "the node name is wrong")
		if _, err := l.Control.Purelb.Get("/readyz"); err == nil {
			t.Error("it is ready")
		}
		l.Control.Purelb.Stop(t)
		lab.WantText(t, l.Control.Purelb.Log(), "--node-name", "node-a, node-b, node-c")
		if _, err := l.leases().Get(t.Context(), "purelb-node-nod-a"); err == nil {
			t.Error("it left a Lease")
		}
	})
}

func (l site) staysOn(t *testing.T, n *lab.Node, vips ...netip.Addr) {
	t.Helper()
	lab.Consistently(t, settle, n.Name+" to keep its addresses", func() error { return l.heldBy(t, n, vips...) })
}

func (l site) testOnePod(t *testing.T) {
	vips := l.serveOn(t, "pod", l.Nodes[0])
	l.WaitStandbys(t, l.Nodes[0], vips[0])
	for _, n := range []*lab.Node{l.Nodes[1], l.Nodes[2], l.Nodes[0]} {
		l.SetEndpoints(t, "pod", n)
		l.waitOn(t, n, vips...)
		l.waitAnnotation(t, "pod", vips[0], n, "eth0")
	}
	l.WaitEvent(t, "pod", "AddressMoved", "from node-a to node-b", "Ineligible")
	emptied := time.Now()
	l.SetEndpoints(t, "pod")
	for _, n := range l.Nodes {
		waitGone(t, n, vips...)
	}
	l.WaitEvent(t, "pod", "NoHolder", "no node has a ready endpoint")
	l.waitAnnotation(t, "pod", vips[0], nil, "")
	lab.Consistently(t, 2500*time.Millisecond, "no repeated warning", func() error {
		warnings := slices.DeleteFunc(l.Events(t, "pod"), func(e *corev1.Event) bool { return e.Reason != "NoHolder" || e.CreationTimestamp.Time.Before(emptied) })
		if len(warnings) > len(vips) {
			return fmt.Errorf("got %d for %d addresses", len(warnings), len(vips))
		}
		return nil
	})
	until(t, "the metric", func() bool { return l.Nodes[1].Purelb.Metric(t, "purelb_lbnodeagent_addresses_without_holder") == 2 })
}

// terminate marks a node's IPv4 endpoint of a Service as terminating, but serving.
func (l site) terminate(t *testing.T, service string, n *lab.Node) {
	api := kube.EndpointSlices.In(l.Kube, "default")
	lab.Eventually(t, "an update of the endpoints", func() error {
		slice, err := api.Get(t.Context(), service+"-ipv4")
		if err != nil {
			return err
		}
		i := slices.IndexFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return *e.NodeName == n.Name })
		slice.Endpoints[i].Conditions = discoveryv1.EndpointConditions{Ready: new(false), Serving: new(true), Terminating: new(true)}
		_, err = api.Update(t.Context(), slice)
		return err
	})
}

func (l site) testTerminating(t *testing.T) {
	vip := l.serve(t, lab.Service{Name: "rolling", Local: true, On: l.Nodes[:2]})[0]
	first := l.WaitHolder(t, vip)
	l.terminate(t, "rolling", first)
	second := l.WaitHolder(t, vip, first, l.Nodes[2])
	l.terminate(t, "rolling", second)
	l.staysOn(t, second, vip)
}

func (l site) testAffinity(t *testing.T) {
	vip := l.serve(t, lab.Service{Name: "near", On: l.Nodes[:1], Annotations: map[string]string{"purelb.io/node-affinity": "service-endpoints"}})[0]
	l.waitOn(t, l.Nodes[0], vip)
	l.SetEndpoints(t, "near", l.Nodes[1])
	l.waitOn(t, l.Nodes[1], vip)
	l.SetEndpoints(t, "near")
	l.staysOn(t, l.Nodes[1], vip)
}

func (l site) testSharedLocal(t *testing.T) {
	var vip netip.Addr
	for i, s := range []lab.Service{sharing("left", 80), sharing("right", 8080)} {
		ports := s.Edit
		s.Local, s.On = true, l.Nodes[i:i+2]
		s.Edit = func(svc *corev1.Service) { ports(svc); svc.Spec.Selector = map[string]string{"app": "same"} }
		vip = l.serve(t, s)[0]
	}
	l.waitOn(t, l.Nodes[1], vip)
	l.SetEndpoints(t, "right", l.Nodes[2])
	l.WaitEvent(t, "right", "PortsUnserved", "node-b", "default/right")
}

func (l site) testExclusion(t *testing.T) {
	const label = corev1.LabelNodeExcludeBalancers
	vip := l.serve(t, lab.Service{Name: "avoid"})[0]
	first := l.WaitHolder(t, vip)
	l.Kubectl(t, "label", "node", first.Name, label+"=")
	t.Cleanup(func() { l.Kubectl(t, "label", "node", "--all", label+"-") })
	l.WaitHolder(t, vip, first)
	l.Kubectl(t, "label", "node", "--all", "--overwrite", label+"=")
	l.WaitHolder(t, vip)
	l.WaitHolder(t, l.serve(t, lab.Service{Name: "anyway"})[0])
}

func (l site) testDrain(t *testing.T) {
	vips := l.serve(t, lab.Service{Name: "planned", Families: lab.DualStack})
	n := l.WaitHolder(t, vips[0])
	l.waitAnnotation(t, "planned", vips[0], n, "eth0")
	out := l.CLI(t, "drain", n.Name, "--timeout", "1m").OK(t)
	next := l.WaitHolder(t, vips[0], n)
	lab.WantText(t, out, vips[0].String()+" (default/planned) moved to "+next.Name, n.Name+": drained")
	waitGone(t, n, vips...)
	l.WaitEvent(t, "planned", "AddressMoved", "from "+n.Name, "Drained")

	n.Purelb.Restart(t)
	for _, name := range []string{"one", "two", "three"} {
		for _, vip := range l.serve(t, lab.Service{Name: name, Families: lab.DualStack}) {
			if l.WaitHolder(t, vip) == n {
				t.Errorf("the drained node took %s", vip)
			}
		}
	}
	l.CLI(t, "undrain", n.Name).OK(t)
	l.waitLease(t, n, "not to be drained", func(lease election.Lease, _ marks.NodeNotes) bool { return !lease.Drained })
	l.staysOn(t, next, vips[0])
}

func (l site) testDrainStuck(t *testing.T) {
	n := l.Nodes[0]
	vips := l.serveOn(t, "stuck", n)
	l.waitAnnotation(t, "stuck", vips[0], n, "eth0")
	for args, words := range map[[2]string][]string{
		{n.Name, "--timeout=1m"}:   {"(default/stuck) has not moved", "no endpoint", "stays drained"},
		{"node-z", "--timeout=1s"}: {`no Node "node-z"`},
		{n.Name, "--timeout=soon"}: {`"soon"`},
		{n.Name, "node-b"}:         {"one node"},
	} {
		r := l.CLI(t, "drain", args[0], args[1])
		if lab.WantText(t, r.Stdout+r.Stderr, words...); r.Code == 0 {
			t.Errorf("drain %v succeeded", args)
		}
	}
	l.staysOn(t, n, vips...)
	l.CLI(t, "undrain", n.Name).OK(t)
}

func (l site) testShutdown(t *testing.T) {
	vip := l.serve(t, lab.Service{Name: "shutdown"})[0]
	n := l.WaitHolder(t, vip)
	l.WaitStandbys(t, n, vip)
	n.Purelb.Signal(t, syscall.SIGUSR1)
	n.Purelb.WaitLog(t, "the host is shutting down")
	if code := n.Purelb.Stop(t); code != 0 || n.Has(t, vip) {
		t.Errorf("the agent exited with %d, and must leave no address", code)
	}
	l.WaitHolder(t, vip, n)
	l.WaitEvent(t, "shutdown", "AddressMoved", "from "+n.Name)
	n.Purelb.Start(t)
	l.waitLease(t, n, "not to be drained", func(lease election.Lease, _ marks.NodeNotes) bool { return !lease.Drained })
}

func (l site) testSecondNetwork(t *testing.T) {
	l.Apply(t, lab.Group(lab.Namespace, "plant", `{local: {
  v4pool: {subnet: 172.20.0.0/24, pool: 172.20.0.128/28}, v6pool: {subnet: "2001:db8:20::/64", pool: "2001:db8:20::1:0/112"}}}`))
	vips := l.serve(t, lab.Service{Name: "plant", Families: lab.DualStack, Annotations: map[string]string{"purelb.io/service-group": "plant"}})
	l.WaitEvent(t, "plant", "NoHolder", "subnet", "spec.local.interfaces")
	n, plant := l.Nodes[1], l.AddNetwork(t, "plant", "172.20.0.0/24", "2001:db8:20::/64")

	t.Run("on a link that appears late", func(t *testing.T) {
		l.configure(t, "{interfaces: [eth1]}")
		plant.Attach(t, n.Host, 12)
		l.waitOn(t, n, vips...)
		l.waitAnnotation(t, "plant", vips[1], n, "eth1")
	})
	waitGone(t, n, vips...)
	t.Run("by settings for some nodes", func(t *testing.T) {
		l.Apply(t, `{apiVersion: purelb.io/v2, kind: LBNodeAgent, metadata: {name: plant, namespace: purelb-system},
  spec: {nodeSelector: {matchLabels: {plant: wired}}, local: {interfaces: [eth1]}}}`)
		l.Kubectl(t, "label", "node", n.Name, "plant=wired")
		l.waitOn(t, n, vips...)
		l.Kubectl(t, "label", "node", n.Name, "plant-")
		waitGone(t, n, vips...)
	})
	t.Run("chosen by a pattern", func(t *testing.T) {
		l.configure(t, `{localInterface: "^eth"}`)
		l.waitOn(t, n, vips...)
	})
}
