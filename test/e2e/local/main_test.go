//go:build linux

// Package local tests local addresses as a client, a node's kernel and an
// operator see them.
package local

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"

	"purelb/election"
	"purelb/internal/kube"
	"purelb/internal/model"
	"purelb/internal/model/marks"
	"purelb/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

// site is a lab with the steps that these tests share.
type site struct{ *lab.Lab }

func start(t *testing.T, options lab.Options) site {
	l := site{lab.New(t, options)}
	l.StartAll(t)
	for _, n := range l.Nodes {
		until(t, n.Name+" to know every node", func() bool {
			return n.Purelb.Metric(t, "purelb_election_member_count") == float64(len(l.Nodes))
		})
	}
	return l
}

// serve creates a Service that lasts as long as t, and returns its addresses.
func (l site) serve(t *testing.T, s lab.Service) []netip.Addr {
	t.Helper()
	l.CreateService(t, s)
	t.Cleanup(func() { l.DeleteService(t, s.Name) })
	return l.WaitAddresses(t, s.Name, max(len(s.Families), 1))
}

// serveOn is serve for a dual-stack Service that only n may announce.
func (l site) serveOn(t *testing.T, name string, n *lab.Node) []netip.Addr {
	t.Helper()
	vips := l.serve(t, lab.Service{Name: name, Families: lab.DualStack, Local: true, On: []*lab.Node{n}})
	l.waitOn(t, n, vips...)
	return vips
}

// waitOn waits until n, and nobody else, answers for the addresses.
func (l site) waitOn(t *testing.T, n *lab.Node, vips ...netip.Addr) {
	t.Helper()
	lab.Eventually(t, fmt.Sprintf("%s to hold %v", n.Name, vips), func() error { return l.heldBy(t, n, vips...) })
}

func (l site) heldBy(t *testing.T, n *lab.Node, vips ...netip.Addr) error {
	for _, vip := range vips {
		if holder, err := l.Holder(t, vip); err != nil {
			return err
		} else if holder != n {
			return fmt.Errorf("%s holds %s", holder.Name, vip)
		}
	}
	return nil
}

func waitGone(t *testing.T, n *lab.Node, vips ...netip.Addr) {
	t.Helper()
	until(t, fmt.Sprintf("%v to leave %s", vips, n.Name), func() bool {
		return !slices.ContainsFunc(vips, func(vip netip.Addr) bool { return n.Has(t, vip) })
	})
}

func (l site) waitAnnotation(t *testing.T, service string, vip netip.Addr, n *lab.Node, link string) {
	t.Helper()
	key, want := "purelb.io/announcing-"+string(model.FamilyOf(vip)), ""
	if n != nil {
		want = fmt.Sprintf("%s,%s,%s", n.Name, link, vip)
	}
	lab.Eventually(t, fmt.Sprintf("%s to be %q", key, want), func() error {
		if got := l.Service(t, service).Annotations[key]; got != want {
			return fmt.Errorf("it is %q", got)
		}
		return nil
	})
}

func (l site) leases() kube.Resource[coordinationv1.Lease] {
	return kube.Leases.In(l.Kube, lab.Namespace)
}

func (l site) waitLease(t *testing.T, n *lab.Node, what string, ok func(election.Lease, marks.NodeNotes) bool) {
	t.Helper()
	lab.Eventually(t, "the Lease of "+n.Name+" "+what, func() error {
		obj, err := l.leases().Get(t.Context(), "purelb-node-"+n.Name)
		if err != nil {
			return err
		}
		lease, err := marks.DecodeLease(obj)
		if err == nil && !ok(lease, marks.ReadNodeNotes(obj)) {
			err = fmt.Errorf("it has %v, and lasts %s", obj.Annotations, lease.Duration)
		}
		return err
	})
}

// configure sets the LBNodeAgent's spec.local, given as YAML's flow style, until t ends.
func (l site) configure(t *testing.T, local string) {
	t.Helper()
	l.Apply(t, `{apiVersion: purelb.io/v2, kind: LBNodeAgent, metadata: {name: default, namespace: purelb-system}, spec: {local: `+local+`}}`)
	l.waitSelected(t, 1)
	t.Cleanup(func() {
		l.Kubectl(t, "delete", "lbnodeagent", "default", "-n", lab.Namespace)
		l.waitSelected(t, 0)
	})
}

func (l site) waitSelected(t *testing.T, want float64) {
	t.Helper()
	for _, n := range l.Nodes {
		until(t, n.Name+" to read the LBNodeAgent", func() bool {
			return !n.Purelb.Running() || n.Purelb.Metric(t, "purelb_lbnodeagent_selector_state") == want
		})
	}
}

func until(t *testing.T, what string, ok func() bool) {
	t.Helper()
	lab.Eventually(t, what, func() error {
		if !ok() {
			return fmt.Errorf("not so")
		}
		return nil
	})
}

// rounds returns one frame for each time that vip was announced.
func rounds(c *lab.Capture, vip netip.Addr) []lab.Frame {
	return slices.DeleteFunc(c.Announcements(vip), func(f lab.Frame) bool { return f.Kind == lab.ARPReply })
}
