//go:build linux

package local

import (
	"bytes"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"purelb/election"
	"purelb/internal/model/marks"
	"purelb/test/lab"
)

// firstGroup is the first ServiceGroup of PureLB's migration guide.
const firstGroup = `
apiVersion: purelb.io/v2
kind: ServiceGroup
metadata:
  name: default
  namespace: purelb-system
spec:
  local:
    v4pools:
    - subnet: 192.168.1.0/24
      pool: 192.168.1.240-192.168.1.250
      aggregation: default
`

func TestAnnouncing(t *testing.T) {
	l := start(t, lab.Options{KubeProxy: true})
	t.Run("an IPv4 Service answers", func(t *testing.T) {
		l.Apply(t, firstGroup)
		l.wantServed(t, lab.Service{Name: "four"})
	})
	l.Apply(t, lab.DefaultGroup)
	t.Run("an IPv6 Service answers", func(t *testing.T) { l.wantServed(t, lab.Service{Name: "six", Families: lab.IPv6Only}) })
	t.Run("a dual-stack Service answers", func(t *testing.T) { l.wantServed(t, lab.Service{Name: "both", Families: lab.DualStack}) })
	t.Run("a Service costs two writes, and then none", l.testWrites)
	t.Run("announcements follow garpConfig", l.testGARP)
	t.Run("announcements can be turned off", l.testNoGARP)
	t.Run("a finite lifetime is renewed", l.testRenewal)
	t.Run("a permanent address lapses without an agent", l.testPermanent)
	t.Run("a shared address outlives one sharer", l.testSharing)
	t.Run("wiped annotations move nothing", l.testWipedAnnotations)
	t.Run("the Local policy keeps the client's address", func(t *testing.T) {
		n := l.Nodes[1]
		vips := l.serveOn(t, "local", n)
		for i, client := range []netip.Addr{l.Client.IPv4, l.Client.IPv6} {
			if page := l.Client.WaitFetch(t, vips[i]); page.Backend != n.Name || page.From != client {
				t.Errorf("got %+v, want %s to see %s", page, n.Name, client)
			}
		}
		if policy := l.Service(t, "local").Spec.ExternalTrafficPolicy; policy != corev1.ServiceExternalTrafficPolicyLocal {
			t.Errorf("the policy became %s", policy)
		}
	})
	t.Run("the Lease is stretched, and comes back if deleted", l.testLease)
}

// wantServed follows one Service from its creation to its deletion.
func (l site) wantServed(t *testing.T, s lab.Service) {
	l.CreateService(t, s)
	vips := l.WaitAddresses(t, s.Name, max(len(s.Families), 1))
	for _, vip := range vips {
		l.Client.WaitFetch(t, vip)
		n := l.WaitHolder(t, vip)
		a := n.Addresses(t)[vip]
		if !a.IsSingleIP() || a.Link != "eth0" || a.Flags&(unix.IFA_F_PERMANENT|unix.IFA_F_TENTATIVE) != 0 ||
			a.Flags&unix.IFA_F_NOPREFIXROUTE == 0 || a.Valid > 300*time.Second || a.Valid < 200*time.Second || a.Preferred != 0 {
			t.Errorf("%s has %s on %s with flags %#x, valid for %s and preferred for %s", n.Name, a.Prefix, a.Link, a.Flags, a.Valid, a.Preferred)
		}
		l.waitAnnotation(t, s.Name, vip, n, "eth0")
		l.WaitEvent(t, s.Name, "AnnouncingLocal", n.Name, vip.String())
		if n.Purelb.Metric(t, "purelb_lbnodeagent_announced", `service="default/`+s.Name+`"`, `node="`+n.Name+`"`, `ip="`+vip.String()+`"`) != 1 {
			t.Errorf("%s has no metric for %s", n.Name, vip)
		}
	}
	l.DeleteService(t, s.Name)
	for _, n := range l.Nodes {
		waitGone(t, n, vips...)
	}
}

func (l site) testWrites(t *testing.T) {
	since := time.Now()
	vip := l.serve(t, lab.Service{Name: "cheap"})[0]
	l.waitAnnotation(t, "cheap", vip, l.WaitHolder(t, vip), "eth0")
	l.WaitEvent(t, "cheap", "AnnouncingLocal")
	// The controller writes the status and an Event. The period outlasts the
	// agents' wait before they correct an annotation.
	lab.Consistently(t, 4*time.Second, "at most four writes", func() error {
		writes := slices.DeleteFunc(l.Writes(t, since), func(r lab.Request) bool { return !strings.HasPrefix(r.Name, "cheap") })
		if len(writes) > 4 {
			return fmt.Errorf("got %v", writes)
		}
		return nil
	})
}

func (l site) testGARP(t *testing.T) {
	const delay, interval, count = 400 * time.Millisecond, 700 * time.Millisecond, 4
	l.configure(t, fmt.Sprintf("{garpConfig: {initialDelay: %s, interval: %s, count: %d}}", delay, interval, count))
	capture, created := l.Client.Capture(t), time.Now()
	vips := l.serve(t, lab.Service{Name: "garp", Families: lab.DualStack})
	for _, vip := range vips {
		until(t, "the last announcement", func() bool { return len(rounds(capture, vip)) >= count })
	}
	lab.Consistently(t, 2*interval, "no more announcements", func() error {
		// A round of gratuitous ARP is a request and a reply.
		if v4, v6 := capture.Announcements(vips[0]), capture.Announcements(vips[1]); len(v4) > 2*count || len(v6) > count {
			return fmt.Errorf("got %v and %v", v4, v6)
		}
		return nil
	})
	for _, vip := range vips {
		n := l.WaitHolder(t, vip)
		for _, f := range capture.Announcements(vip) {
			if f.From != n.Name || f.Kind != lab.ARPRequest && !bytes.Equal(f.TargetMAC, n.MAC) || vip.Is6() && !f.Override {
				t.Errorf("neighbours would not take %v as news from %s", f, n.Name)
			}
		}
		// A loaded machine can only make a round late, so the shortest gap tells the setting.
		sent, shortest := rounds(capture, vip), time.Hour
		for i := 1; i < len(sent); i++ {
			shortest = min(shortest, sent[i].Time.Sub(sent[i-1].Time))
		}
		if first := sent[0].Time.Sub(created); first < delay || shortest < interval*9/10 || shortest > interval*3/2 {
			t.Errorf("%s was first announced after %s, and then at gaps of %s or more", vip, first, shortest)
		}
	}
}

func (l site) testNoGARP(t *testing.T) {
	l.configure(t, "{garpConfig: {enabled: false}}")
	capture := l.Client.Capture(t)
	for _, vip := range l.serve(t, lab.Service{Name: "quiet", Families: lab.DualStack}) {
		l.Client.WaitFetch(t, vip)
		if sent := capture.Announcements(vip); len(sent) > 0 {
			t.Errorf("got %v", sent)
		}
	}
}

func (l site) testRenewal(t *testing.T) {
	n := l.Nodes[0]
	vips := l.serveOn(t, "renewed", n)
	l.configure(t, "{addressConfig: {localInterface: {validLifetime: 5, preferredLifetime: 30, noPrefixRoute: false}}}")
	until(t, "the new lifetimes", func() bool {
		return n.Addresses(t)[vips[1]].Valid <= time.Minute && n.Addresses(t)[vips[0]].Valid <= time.Minute
	})
	if a := n.Addresses(t)[vips[0]]; a.Valid < 45*time.Second || a.Preferred > 30*time.Second || a.Preferred == 0 || a.Flags&unix.IFA_F_NOPREFIXROUTE != 0 {
		t.Errorf("valid for %s, preferred for %s, flags %#x; want a minute, half of it, and a prefix route", a.Valid, a.Preferred, a.Flags)
	}
	l.waitAnnotation(t, "renewed", vips[0], n, "eth0")
	l.waitAnnotation(t, "renewed", vips[1], n, "eth0")
	// A renewal can come at once, while the controller still writes the status of the Service's group and of the LBNodeAgent.
	idle := time.Now()
	writes := func() []lab.Request {
		return slices.DeleteFunc(l.Writes(t, idle), func(w lab.Request) bool { return w.Resource == "leases" })
	}
	until(t, "the cluster to be idle", func() bool {
		if len(writes()) > 0 {
			idle = time.Now()
		}
		return time.Since(idle) > 5*time.Second
	})
	lowest := map[netip.Addr]time.Duration{vips[0]: time.Hour, vips[1]: time.Hour}
	until(t, "the lifetimes to grow again", func() bool {
		for vip := range lowest {
			if valid := n.Addresses(t)[vip].Valid; valid < 20*time.Second {
				t.Fatalf("%s was left with %s", vip, valid)
			} else if valid > lowest[vip] {
				delete(lowest, vip)
			} else {
				lowest[vip] = valid
			}
		}
		return len(lowest) == 0
	})
	if w := writes(); len(w) > 0 {
		t.Errorf("an idle cluster wrote %v", w)
	}
}

func (l site) testPermanent(t *testing.T) {
	l.configure(t, "{addressConfig: {localInterface: {validLifetime: 0}}}")
	n := l.Nodes[2]
	vips := l.serveOn(t, "permanent", n)
	permanent := func(vip netip.Addr) bool { return n.Addresses(t)[vip].Flags&unix.IFA_F_PERMANENT != 0 }
	if !permanent(vips[0]) || !permanent(vips[1]) {
		t.Error("the addresses are not permanent")
	}
	n.Purelb.Stop(t)
	for _, vip := range vips {
		if valid := n.Addresses(t)[vip].Valid; valid < 200*time.Second || valid > 300*time.Second {
			t.Errorf("a stopping agent left %s valid for %s", vip, valid)
		}
	}
	n.Purelb.Start(t)
	until(t, "the next agent to make them permanent", func() bool { return permanent(vips[0]) && permanent(vips[1]) })
}

func sharing(name string, port int32) lab.Service {
	return lab.Service{Name: name, Annotations: map[string]string{"purelb.io/allow-shared-ip": "key"}, Edit: func(svc *corev1.Service) {
		svc.Spec.Ports = svc.Spec.Ports[:1]
		if port != 80 {
			svc.Spec.Ports[0].Port = port
		}
	}}
}

func (l site) testSharing(t *testing.T) {
	vip := l.serve(t, lab.Service{Name: "stays", Annotations: sharing("", 0).Annotations})[0]
	n, connection := l.WaitHolder(t, vip), l.Client.Connect(t, vip)
	l.CreateService(t, sharing("goes", 8080))
	l.waitAnnotation(t, "goes", vip, n, "eth0")
	withdrawn := n.Purelb.Metric(t, "purelb_lbnodeagent_address_withdrawals_total")
	l.DeleteService(t, "goes")
	until(t, "the agent to see the deletion", func() bool { return n.Purelb.Metric(t, "purelb_lbnodeagent_announced", `service="default/goes"`) == 0 })
	if err := connection.Check(); err != nil || n.Purelb.Metric(t, "purelb_lbnodeagent_address_withdrawals_total") != withdrawn {
		t.Errorf("the address was withdrawn, or the connection broke: %v", err)
	}
}

func (l site) testWipedAnnotations(t *testing.T) {
	vip := l.serve(t, lab.Service{Name: "wiped"})[0]
	n := l.WaitHolder(t, vip)
	l.waitAnnotation(t, "wiped", vip, n, "eth0")
	withdrawn := n.Purelb.Metric(t, "purelb_lbnodeagent_address_withdrawals_total")
	l.EditService(t, "wiped", func(svc *corev1.Service) { svc.Annotations = nil })
	l.waitAnnotation(t, "wiped", vip, n, "eth0")
	if n.Purelb.Metric(t, "purelb_lbnodeagent_address_withdrawals_total") != withdrawn {
		t.Error("the address was withdrawn")
	}
}

func (l site) testLease(t *testing.T) {
	n := l.Nodes[0]
	lasts := func(d time.Duration) func(election.Lease, marks.NodeNotes) bool {
		return func(lease election.Lease, _ marks.NodeNotes) bool { return lease.Duration == d }
	}
	l.Kubectl(t, "delete", "lease", "-n", lab.Namespace, "purelb-node-"+n.Name, "--wait=false")
	l.waitLease(t, n, "to last 30 s", lasts(30*time.Second))
	obj, err := l.leases().Get(t.Context(), "purelb-node-"+n.Name)
	if err != nil || obj.Annotations["purelb.io/subnets"] != "192.168.1.0/24,2001:db8:1::/64" || len(obj.OwnerReferences) != 1 {
		t.Errorf("got %v, %v; want the LAN's subnets, and the Node as owner", obj, err)
	}
	n.Purelb.Env = []string{"PURELB_LEASE_DURATION=4s"}
	n.Purelb.Restart(t)
	l.waitLease(t, n, "to last 4 s", lasts(4*time.Second))
	until(t, "two more renewals", func() bool { return n.Purelb.Metric(t, "purelb_election_lease_renewals_total") >= 3 })
}
