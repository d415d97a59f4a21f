//go:build linux

package allocation

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/internal/kinds"
	"purelb/internal/kube"
	"purelb/internal/model/marks"
	"purelb/test/lab"
)

// quickLeases leave a renewal two seconds to get through, as the defaults do.
var quickLeases = []string{"controller", "--lease-duration=5s", "--renew-deadline=4500ms"}

func TestController(t *testing.T) {
	l := lab.New(t, lab.Options{})
	l.StartAll(t, quickLeases...)
	l.Apply(t, lanGroup("default", "192.168.1.128-192.168.1.199"))
	for _, step := range []struct {
		name string
		run  func(*testing.T, *lab.Lab)
	}{
		{"annotations, Events and metrics", checkMarks},
		{"the leader dies amid 50 creates", leaderDies},
		{"a waiting Service is served once the cause is gone", waiting},
		{"a bad group hurts only itself", badGroup},
		{"a status that cannot be written is reported", statusRefused},
		{"other load balancers", rivals},
		{"a stopping leader hands over", handOver},
	} {
		t.Run(step.name, func(t *testing.T) { step.run(t, l) })
	}
}

func leader(t *testing.T, l *lab.Lab) (node *lab.Node) {
	t.Helper()
	lab.Eventually(t, "a leader", func() error {
		for _, node = range l.Nodes {
			if node.Purelb.Running() && node.Purelb.Metric(t, "purelb_allocator_leader") == 1 {
				return nil
			}
		}
		return fmt.Errorf("nobody leads")
	})
	return node
}

func checkMarks(t *testing.T, l *lab.Lab) {
	for i, class := range []string{"purelb.io/purelb", "purelb.io/purelbv2"} {
		name := fmt.Sprint("class-", i)
		l.CreateService(t, lab.Service{Name: name, Edit: func(s *corev1.Service) { s.Spec.LoadBalancerClass = &class }})
		wantAddress(t, l, name, fmt.Sprint("192.168.1.", 128+i))
	}
	svc := l.Service(t, "class-0")
	for key, want := range map[string]string{"allocated-by": "PureLB", "allocated-from": "default", "pool-type": "local"} {
		if got := svc.Annotations["purelb.io/"+key]; got != want {
			t.Errorf("%s = %q, want %q", key, got, want)
		}
	}
	if svc.Generation > 1 || *svc.Status.LoadBalancer.Ingress[0].IPMode != corev1.LoadBalancerIPModeVIP {
		t.Errorf("the Service is %v", svc)
	}
	l.WaitEvent(t, "class-0", "AddressAssigned", "192.168.1.128")
	l.WaitEvent(t, lab.Namespace+"/default", "Parsed")
	lab.Eventually(t, "the pool's metrics", func() error {
		d := leader(t, l).Purelb
		if size, used := d.Metric(t, "purelb_address_pool_size", `pool="default"`), d.Metric(t, "purelb_address_pool_addresses_in_use"); size != 72 || used != 2 {
			return fmt.Errorf("%v of %v in use", used, size)
		}
		return nil
	})

	l.EditService(t, "class-1", func(s *corev1.Service) {
		s.Annotations["purelb.io/address"], s.Annotations[marks.AnnotationNodeAffinity] = "192.168.1.198", "n3"
	})
	mistakes := []string{`did you mean "purelb.io/addresses"?`, `"n3" is not a known value; write "service-endpoints"`}
	for _, words := range mistakes {
		l.WaitEvent(t, "class-1", "UnknownAnnotation", words)
	}
	lab.WantText(t, l.CLI(t, "inspect", "default/class-1").Stdout, mistakes...)

	l.EditService(t, "class-0", func(s *corev1.Service) { s.Annotations[marks.AnnotationAddresses] = "192.168.1.199" })
	wantAddress(t, l, "class-0", "192.168.1.199")
	l.EditService(t, "class-0", func(s *corev1.Service) { s.Spec.Type = corev1.ServiceTypeClusterIP })
	l.WaitEvent(t, "class-0", "AddressReleased", "192.168.1.199")
	if left := l.Service(t, "class-0").Annotations; len(left) != 1 {
		t.Errorf("only the user's annotation should be left of %v", left)
	}
}

func leaderDies(t *testing.T, l *lab.Lab) {
	// Every version of every Service is checked, not only the last.
	given, faults := map[netip.Addr]string{}, make(chan string, 1000)
	watch := kube.Watch(t.Context(), kube.Services.In(l.Kube, "default"), kube.TrimService)
	stop := watch.Subscribe(func(key string, before, after *corev1.Service) {
		if before != nil && len(lab.Addresses(before)) > 0 && !slices.Equal(lab.Addresses(before), lab.Addresses(after)) {
			faults <- fmt.Sprintf("%s went from %v to %v", key, lab.Addresses(before), lab.Addresses(after))
		}
		for _, addr := range lab.Addresses(after) {
			if other := given[addr]; other != "" && other != key {
				faults <- fmt.Sprintf("%s went to %s and %s", addr, other, key)
			}
			given[addr] = key
		}
	})
	if err := watch.Wait(t.Context()); err != nil {
		t.Fatal(err)
	}
	victim := leader(t, l)
	for i := range 50 {
		l.CreateService(t, lab.Annotated(fmt.Sprint("burst-", i)))
		if i == 25 {
			victim.Purelb.Kill(t)
		}
	}
	for i := range 50 {
		l.WaitAddresses(t, fmt.Sprint("burst-", i), 1)
	}
	if err := watch.Refresh(t.Context()); err != nil {
		t.Fatal(err)
	}
	stop()
	close(faults)
	for fault := range faults {
		t.Error(fault)
	}
	if len(given) != 51 {
		t.Errorf("%d addresses are in use, want 51", len(given))
	}
	victim.Purelb.Start(t)
	victim.Purelb.WaitReady(t)
}

func waiting(t *testing.T, l *lab.Lab) {
	l.CreateService(t, lab.Annotated("owner", "service-group", "tiny"))
	l.WaitEvent(t, "owner", "AllocationFailed", `no pool named "tiny"`)
	l.Apply(t, lanGroup("tiny", "192.168.1.200"))
	wantAddress(t, l, "owner", "192.168.1.200")

	l.CreateService(t, lab.Annotated("aaa", "service-group", "tiny"))
	l.WaitEvent(t, "aaa", "AllocationFailed", "exhausted")
	for range 3 {
		leader(t, l).Purelb.Restart(t)
	}
	leader(t, l)
	l.CreateService(t, lab.Annotated("picky", "addresses", "192.168.1.200"))
	l.WaitEvent(t, "picky", "AllocationFailed", "in use by Service default/owner")
	wantAddress(t, l, "aaa", "")
	l.DeleteService(t, "picky")
	l.DeleteService(t, "owner")
	wantAddress(t, l, "aaa", "192.168.1.200")

	l.Apply(t, lanGroup("nodes", "192.168.1.11-192.168.1.14"))
	l.CreateService(t, lab.Annotated("beside-nodes", "service-group", "nodes"))
	wantAddress(t, l, "beside-nodes", "192.168.1.14")
}

func badGroup(t *testing.T, l *lab.Lab) {
	l.Apply(t, lanGroup("edited", "192.168.1.210-192.168.1.219"))
	waitReady(t, l, "edited", metav1.ConditionTrue)
	l.Apply(t, lanGroup("edited", "192.168.1-210-192.168.1.219")+"\n---\n"+lanGroup("never-good", "${LB_RANGE}"))
	waitReady(t, l, "edited", metav1.ConditionFalse, "spec.local.v4pool.pool", "192.168.1-210", "last good version")
	l.WaitEvent(t, lab.Namespace+"/never-good", "ParseFailed", "unsubstituted variable")

	l.Kubectl(t, "create", "namespace", "team")
	l.Apply(t, lab.Group("team", "overlap", "{local: {v4pool: {pool: 192.168.1.130, subnet: 192.168.1.0/24}}}")+
		"\n---\n{apiVersion: purelb.io/v2, kind: LBNodeAgent, metadata: {namespace: team, name: stray}, spec: {}}")
	waitReady(t, l, "team/overlap", metav1.ConditionFalse, "overlaps", "purelb-system/default")
	l.WaitEvent(t, "team/stray", "ConfigIgnored", "purelb-system")

	// The schema takes any integer here, and the field's Go type only 32 bits.
	const routed = "{remote: {v4pools: [{pool: %s, subnet: 10.9.0.0/24, aggregation: %d}]}}"
	l.Apply(t, lab.Group(lab.Namespace, "undecodable", fmt.Sprintf(routed, "10.9.0.1", 32)))
	waitReady(t, l, "undecodable", metav1.ConditionTrue)
	l.Apply(t, lab.Group(lab.Namespace, "undecodable", fmt.Sprintf(routed, "10.9.0.2", 99999999999))+
		"\n---\n{apiVersion: purelb.io/v2, kind: LBNodeAgent, metadata: {namespace: purelb-system, name: huge}, spec: {local: {failover: {probeInterval: 5000000000}}}}")
	waitReady(t, l, "undecodable", metav1.ConditionFalse, "spec.remote.v4pools[0].aggregation: 99999999999 is out of range", "last good version")
	l.WaitEvent(t, lab.Namespace+"/undecodable", "ParseFailed", "spec.remote.v4pools[0].aggregation")
	l.WaitEvent(t, lab.Namespace+"/huge", "ConfigError", "spec.local.failover.probeInterval")
	if r := l.CLI(t, "status"); !strings.Contains(r.Stdout, "spec.remote.v4pools[0].aggregation") {
		t.Errorf("status does not name the field: %s", r)
	}

	for _, n := range l.Nodes {
		n.Purelb.Restart(t)
	}
	l.CreateService(t, lab.Annotated("from-last-decoded", "service-group", "undecodable"))
	wantAddress(t, l, "from-last-decoded", "10.9.0.1")
	l.CreateService(t, lab.Annotated("from-last-good", "service-group", "edited"))
	wantAddress(t, l, "from-last-good", "192.168.1.210")
	l.CreateService(t, lab.Annotated("unlucky", "service-group", "never-good"))
	l.WaitEvent(t, "unlucky", "AllocationFailed", "never-good is not in force")

	l.Kubectl(t, "delete", "sg", "-n", lab.Namespace, "edited")
	l.WaitEvent(t, "from-last-good", "AddressOutsidePool", "192.168.1.210")
	wantAddress(t, l, "from-last-good", "192.168.1.210")
}

func rivals(t *testing.T, l *lab.Lab) {
	start := time.Now()
	l.Apply(t, lanGroup("contested", "192.168.1.220-192.168.1.229"))
	l.CreateService(t, lab.Service{Name: "theirs", Edit: func(s *corev1.Service) { s.Spec.LoadBalancerClass = new("example.com/other") }})
	setStatus(t, l, "theirs", "192.168.1.220")
	l.CreateService(t, lab.Annotated("ours", "service-group", "contested"))
	for range 4 {
		wantAddress(t, l, "ours", "192.168.1.221")
		setStatus(t, l, "ours", "192.168.1.11")
	}
	l.WaitEvent(t, "ours", "ForeignController", "keeps rewriting")
	l.CreateService(t, lab.Annotated("next", "service-group", "contested"))
	wantAddress(t, l, "next", "192.168.1.222")
	wantAddress(t, l, "ours", "192.168.1.11")
	for _, w := range l.Writes(t, start) {
		if w.Resource == "services" || (w.Name == "theirs" && strings.HasPrefix(w.Resource, "services")) {
			t.Errorf("unexpected write: %s", w)
		}
	}
}

func handOver(t *testing.T, l *lab.Lab) {
	old := leader(t, l)
	old.Purelb.Stop(t)
	lease, err := kube.Leases.In(l.Kube, lab.Namespace).Get(t.Context(), kube.LeaderLease)
	if err != nil || (lease.Spec.HolderIdentity != nil && strings.HasPrefix(*lease.Spec.HolderIdentity, old.Name)) {
		t.Fatalf("the Lease was not released: %v, %v", lease, err)
	}

	// A leader that is paused past its Lease wakes up to a changed world, and must not write into it.
	paused := leader(t, l)
	wantAddress(t, l, "ours", "192.168.1.221") // A write that is under way at the pause would still go out.
	paused.Purelb.Pause(t)
	l.CreateService(t, lab.Annotated("during-pause", "service-group", "contested"))
	l.WaitAddresses(t, "during-pause", 1)
	start := time.Now()
	paused.Purelb.Resume(t)
	paused.Purelb.WaitLog(t, "allocates nothing until it leads again")
	for _, w := range l.Writes(t, start) {
		if w.From == paused.IPv4 && w.Resource == "services/status" {
			t.Errorf("the old leader wrote: %s", w)
		}
	}
}

func statusRefused(t *testing.T, l *lab.Lab) {
	l.Apply(t, `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: frozen}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [purelb.io], apiVersions: ["*"], operations: [UPDATE], resources: [servicegroups/status], resourceNames: [frozen]}]
  validations: [{expression: "false", message: this status is frozen, reason: Forbidden}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: frozen}
spec: {policyName: frozen, validationActions: [Deny]}
`)
	l.Apply(t, lanGroup("frozen", "192.168.1.90"))
	lab.Eventually(t, "the policy to take effect", func() error {
		sg, err := kinds.ServiceGroups.In(l.Kube, lab.Namespace).Get(t.Context(), "frozen")
		if err == nil {
			_, err = kinds.ServiceGroups.In(l.Kube, lab.Namespace).UpdateStatus(t.Context(), sg)
		}
		if apierrors.IsForbidden(err) {
			return nil
		}
		return fmt.Errorf("a write gives %w", err)
	})
	l.Apply(t, lanGroup("frozen", "192.168.1.90-192.168.1.91"))
	l.WaitEvent(t, lab.Namespace+"/frozen", "StatusWriteFailed", "this status is frozen")
	leader(t, l).Purelb.WaitLog(t, "this status is frozen")
	l.Kubectl(t, "delete", "validatingadmissionpolicybinding", "frozen")
	l.WaitGroupCondition(t, lab.Namespace+"/frozen", "the status to catch up", func(c *metav1.Condition) bool { return c.ObservedGeneration == 2 })
}
