package allocator

import (
	"math"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/model/marks"
)

const (
	v4, v6          = corev1.IPv4Protocol, corev1.IPv6Protocol
	prefer, require = corev1.IPFamilyPolicyPreferDualStack, corev1.IPFamilyPolicyRequireDualStack
)

func withDefault(t *testing.T, ranges ...string) *world {
	w := newWorld(t)
	w.group("default", local("", ranges...))
	return w
}

func TestLowestFreeAddressButFreedOnesLast(t *testing.T) {
	w := withDefault(t, "10.0.0.1-10.0.0.2", "10.0.1.7", "10.0.2.1-10.0.2.2")
	w.gets("a", "10.0.0.1")
	w.gets("b", "10.0.0.2")
	w.delete("b")
	w.now = w.now.Add(time.Second)
	w.delete("a")
	w.gets("c", "10.0.1.7")
	w.now = w.now.Add(restPeriod - time.Second)
	w.gets("d", "10.0.0.2")
	w.gets("e", "10.0.2.1")
	w.gets("f", "10.0.2.2")
	w.gets("g", "10.0.0.1")
	w.refused(w.gets("h", ""), CauseExhausted, `"default"`, "IPv4")
	w.gets("g", "", clusterIP)
	w.gets("h", "10.0.0.1")
	if left := w.services["g"].Annotations; len(left) != 0 {
		t.Errorf("a released Service keeps %v", left)
	}
}

func TestReservedAddressesAreNeverHandedOut(t *testing.T) {
	w := withDefault(t, "10.0.0.0-10.0.0.2", "10.0.0.255", "fd00::/127")
	w.nodes("10.0.0.1/24")
	w.gets("a", "10.0.0.2 fd00::1", families(require, v4, v6))
	w.refused(w.gets("b", ""), CauseExhausted)
	w.refused(w.gets("b", "", asks("10.0.0.1")), CauseReserved, "node-0")
	w.refused(w.gets("b", "", asks("10.0.0.255")), CauseReserved, "broadcast")
	if u := w.ledger.Usage(w.ledger.cfg.Pool("default"), v4); u.Used != 1 || *u.Free() != 0 {
		t.Errorf("usage = %d used, %d free; want 1, 0", u.Used, *u.Free())
	}
	w.group("routed", "remote: {v4pool: {pool: 10.9.0.0/30, subnet: 10.9.0.0/24}}")
	w.gets("c", "10.9.0.0", inGroup("routed"))
}

func TestAHugePoolIsCountedWithoutOverflow(t *testing.T) {
	w := withDefault(t, "fd00::/64", "10.0.0.9/32")
	w.gets("a", "fd00::1", families(prefer, v6))
	u := w.ledger.Usage(w.ledger.cfg.Pool("default"), v6)
	if u.Size.String() != "18446744073709551615" || u.Used != 1 || *u.Free() != math.MaxInt64 {
		t.Errorf("usage = %+v", u)
	}
}

func TestRequestsAndMoves(t *testing.T) {
	w := withDefault(t, "10.0.0.1-10.0.0.9")
	w.group("other", local("", "10.0.1.1"))
	w.gets("a", "10.0.0.5", func(s *corev1.Service) { s.Spec.LoadBalancerIP = "10.0.0.5" })
	w.gets("a", "10.0.0.6", asks("10.0.0.6"))
	w.gets("b", "10.0.0.1")
	w.refused(w.gets("b", "10.0.0.1", asks("10.0.0.6")), CauseSharingKey, "Service a")
	w.refused(w.gets("b", "10.0.0.1", asks("10.7.7.7")), CauseBadRequest, "in no pool")
	w.refused(w.gets("b", "10.0.0.1", asks("10.0.0.x")), CauseBadRequest, "10.0.0.x")
	w.refused(w.gets("b", "10.0.0.1", asks("10.0.0.6")), CauseSharingKey)
	w.newLeader()
	w.delete("a")
	w.gets("b", "10.0.0.6")
	w.gets("b", "10.0.0.6", asks(""))
	w.refused(w.gets("b", "10.0.0.6", inGroup("typo")), CauseBadRequest, `"typo"`, "default, other")
	w.gets("b", "10.0.1.1", inGroup("other"))
	w.gets("b", "10.0.0.2 10.0.0.3", asks("10.0.0.2, 10.0.0.3"))
	if got := w.services["b"].Annotations[marks.AnnotationAllocatedFrom]; got != "default, default" {
		t.Errorf("allocated-from = %q", got)
	}
}

func TestAServiceFirstMetKeepsItsAddress(t *testing.T) {
	w := withDefault(t, "10.0.0.1-10.0.0.9")
	w.noted(w.gets("a", "10.0.0.3", marked, status("10.0.0.3"), asks("10.0.0.8")), reasonMismatch)
	w.newLeader()
	w.noted(w.gets("a", "10.0.0.3"), reasonMismatch)
	w.gets("b", "10.0.0.8", asks("10.0.0.8"))
	w.refused(w.gets("a", "10.0.0.3", reevaluate), CauseSharingKey)
	w.delete("b")
	w.noted(w.gets("a", "10.0.0.8"))
	w.gets("a", "10.0.0.8", reevaluate)
	if _, left := w.services["a"].Annotations[marks.AnnotationReevaluate]; left {
		t.Error("re-evaluate was not removed")
	}
}

func TestAnAddressOutlivesItsPool(t *testing.T) {
	w := newWorld(t)
	w.group("default", "remote: {v4pool: {pool: 10.9.0.1-10.9.0.9, subnet: 10.9.0.0/24}}")
	w.gets("a", "10.9.0.1")
	w.group("default", local("", "10.0.0.1"))
	w.newLeader()
	w.noted(w.gets("a", "10.9.0.1"), reasonOutsidePool)
	w.gets("a", "10.9.0.1", annotate(marks.AnnotationAllocation, `{"v":1,"addresses":["10.9.0.1"],"routes":["10.9.0.1/8"]}`))
	svc := w.services["a"]
	if routes := w.ledger.cfg.Placement(svc, w.ledger.cfg.Announced(svc)[0]).Routes; len(routes) != 1 || routes[0].Prefix.String() != "10.9.0.1/24" {
		t.Errorf("routes = %v, want the old aggregate", routes)
	}
	w.gets("a", "10.0.0.1", reevaluate)
}

func TestDualStack(t *testing.T) {
	w := withDefault(t, "10.0.0.1-10.0.0.9")
	w.gets("prefer", "10.0.0.1", families(prefer, v6, v4))
	w.refused(w.gets("require", "", families(require, v4, v6)), CauseFamily, "IPv6")
	w.gets("single", "10.0.0.2")
	w.group("default", local("", "10.0.0.1-10.0.0.9", "fd00::1-fd00::9"))
	w.gets("prefer", "10.0.0.1 fd00::1")
	w.gets("require", "10.0.0.3 fd00::2")
	w.gets("six-first", "fd00::3 10.0.0.4", families(require, v6, v4))
	w.gets("single", "10.0.0.2 fd00::4", families(prefer, v4, v6))
	w.gets("single", "10.0.0.2", families(corev1.IPFamilyPolicySingleStack, v4))
	w.gets("half-asked", "10.0.0.9 fd00::5", families(require, v4, v6), asks("10.0.0.9"))
	w.refused(w.gets("wrong", "", asks("fd00::9")), CauseFamily, "ipFamilies")
}

func TestSharing(t *testing.T) {
	w := withDefault(t, "10.0.0.1-10.0.0.9")
	w.gets("alone", "10.0.0.1")
	w.gets("tcp", "10.0.0.2", shares("dns"), port(53, "TCP"))
	w.delete("alone")
	w.newLeader()
	w.gets("udp", "10.0.0.2", shares("dns"), port(53, "UDP"))
	w.refused(w.gets("again", "", shares("dns"), port(53, "")), CausePorts, "53/TCP", "Service tcp")
	w.refused(w.gets("again", "", port(80, ""), localPolicy("x")), CauseTraffic, "externalTrafficPolicy")
	w.delete("tcp")
	w.refused(w.gets("thief", "", asks("10.0.0.2")), CauseSharingKey)

	w.gets("ns/x1", "10.0.0.1", shares("web"), localPolicy("x"))
	w.gets("ns/x2", "10.0.0.1", shares("web"), localPolicy("x"), port(443, ""))
	w.refused(w.gets("ns/y", "", shares("web"), localPolicy("y"), port(22, "")), CauseTraffic)
	w.refused(w.gets("far/x", "", shares("web"), localPolicy("x"), port(22, "")), CauseTraffic)
	w.noted(w.gets("ns/x2", "10.0.0.1", shares("")), reasonSharing)
	w.gets("ns/x2", "10.0.0.3", reevaluate)
}

func TestMultiPoolAndBalance(t *testing.T) {
	w := newWorld(t)
	w.group("default", local("multiPool: true", "10.0.0.5-10.0.0.9", "10.0.1.5", "10.0.2.5-10.0.2.9"))
	w.refused(w.gets("a", ""), CauseExhausted, "live node")
	w.nodes("10.0.0.1/24", "10.0.1.1/24")
	w.gets("a", "10.0.0.5 10.0.1.5")
	if d := w.gets("b", "10.0.0.6"); !d.Partial {
		t.Error("a full range was not noticed")
	}
	w.gets("single", "10.0.0.7", annotate(marks.AnnotationMultiPool, "false"))
	w.refused(w.gets("shared", "", shares("k")), CauseBadRequest, "cannot share")
	w.nodes("10.0.2.1/24")
	w.gets("a", "10.0.0.5 10.0.1.5 10.0.2.5")

	w.group("even", local("balancePools: true", "10.1.0.1-10.1.0.9", "10.1.1.1-10.1.1.2"))
	for _, want := range []string{"10.1.0.1", "10.1.1.1", "10.1.0.2", "10.1.1.2", "10.1.0.3", "10.1.0.4"} {
		w.gets(want, want, inGroup("even"))
	}
}

func TestNamespaceBinding(t *testing.T) {
	w := withDefault(t, "10.0.0.1-10.0.0.9")
	w.group("shop", local("", "10.0.1.1-10.0.1.9")+"\nnamespaces: [shop]")
	w.gets("shop/a", "10.0.1.1")
	w.gets("blog/a", "10.0.1.2", inGroup("shop"))
	w.group("shop2", local("", "10.0.2.1-10.0.2.9")+"\nnamespaces: [shop]")
	w.gets("shop/b", "10.0.0.1")
	w.group("shop2", local("", "10.0.2.1-10.0.2.9")+"\nnamespaces: [shop]\nenforceNamespaces: true")
	w.refused(w.gets("shop/c", ""), CauseBadRequest, "namespaceDefault")
	w.refused(w.gets("shop/d", "", asks("10.0.0.9")), CauseBadRequest, "only pools that list it")
	w.refused(w.gets("blog/b", "", inGroup("shop2")), CauseBadRequest, "kept for other namespaces")
	w.gets("shop/b", "10.0.0.1")
	w.group("shop", local("", "10.0.1.1-10.0.1.9")+"\nnamespaces: [shop]\nnamespaceDefault: true")
	w.gets("shop/c", "10.0.1.3")
}

func TestOtherControllers(t *testing.T) {
	w := withDefault(t, "10.0.0.1-10.0.0.9")
	w.store("theirs", otherClass, status("10.0.0.1"))
	theirs := w.services["theirs"]
	w.noted(w.gets("k3s", "192.0.2.1", status("192.0.2.1")), ReasonForeign)
	w.gets("adopted", "10.0.0.7", status("10.0.0.7"))
	if w.gets("theirs", "10.0.0.1"); w.services["theirs"] != theirs || marks.Marked(w.services["k3s"]) || !marks.Marked(w.services["adopted"]) {
		t.Error("only the Service with an address from our pool should have been written")
	}
	w.gets("a", "10.0.0.2")

	w.store("a", status("192.0.2.1"))
	if got := w.ledger.cfg.Announced(w.services["a"]); len(got) != 0 {
		t.Errorf("agents would announce another controller's %v", got)
	}
	w.gets("b", "10.0.0.3")
	if d := w.ledger.Decide(w.now, w.ledger.accounts["a"]); !d.Restores {
		t.Error("the restore is not counted")
	}
	w.gets("a", "10.0.0.2")
	w.gets("k3s", "10.0.0.4", reevaluate)
}

func TestAnnotationsAloneGrantNothing(t *testing.T) {
	w := withDefault(t, "10.0.0.1-10.0.0.9")
	record := func(addr string) edit {
		return annotate(marks.AnnotationAllocation, `{"v":1,"addresses":["`+addr+`"]}`)
	}
	w.gets("a", "10.0.0.1")
	w.gets("copy", "10.0.0.2", marked, record("10.0.0.1"))
	w.gets("forged", "10.0.0.3", marked, record("192.0.2.1"))
	w.gets("forged", "10.0.0.3", record("192.0.2.1"))
	w.gets("restored-backup", "10.0.0.8", marked, record("10.0.0.8"))
	w.group("default", "")
	w.gets("a", "10.0.0.1", func(s *corev1.Service) { s.Annotations = nil })
	if !marks.Marked(w.services["a"]) {
		t.Error("wiped annotations were not put back")
	}
}

func TestAPoolOnNoNodesSubnetSaysSo(t *testing.T) {
	w := withDefault(t, "2001:db8:1::10-2001:db8:1::20")
	w.noted(w.gets("a", "2001:db8:1::10", families(prefer, v6)))
	w.nodes("2001:db8:2::1/64")
	w.noted(w.gets("a", "2001:db8:1::10"), reasonNoNodeInSubnet)
	if got := w.ledger.Trouble(w.ledger.cfg.Pool("default")); got.Reason != reasonNoNodeInSubnet {
		t.Errorf("trouble = %v", got)
	}
}

// lateWrite plans a write for a Service, and returns what lands it after the leader has changed.
func (w *world) lateWrite(key string) func() {
	patch := w.ledger.Decide(w.now, w.ledger.accounts[key]).Change
	w.newLeader()
	return func() { w.apply(key, patch) }
}

func TestAFormerLeadersLateWriteIsUndone(t *testing.T) {
	w := withDefault(t, "10.0.0.1")
	w.store("late")
	land := w.lateWrite("late")
	w.gets("owner", "10.0.0.1")
	land()
	w.gets("owner", "10.0.0.1")
	w.refused(w.gets("late", ""), CauseExhausted)

	w.group("default", local("", "10.0.0.1-10.0.0.9"))
	w.gets("late", "10.0.0.2")
	w.store("late", asks("10.0.0.5"))
	land = w.lateWrite("late")
	w.gets("quick", "10.0.0.5", asks("10.0.0.5"))
	land()
	w.refused(w.gets("late", "10.0.0.2"), CauseSharingKey)
	w.delete("quick")
	w.gets("late", "10.0.0.5")

	w.gets("first", "10.0.0.3", shares("k"), port(22, ""))
	w.store("second", shares("k"))
	land = w.lateWrite("second")
	w.gets("third", "10.0.0.3", shares("k"))
	land()
	w.refused(w.gets("second", ""), CausePorts)

	w.store("harmless", asks("10.0.0.9"))
	w.lateWrite("harmless")()
	w.noted(w.gets("harmless", "10.0.0.9"))
}

func TestAPastedMarkDoesNotAdoptANodesAddress(t *testing.T) {
	w := withDefault(t, "10.0.0.5")
	w.nodes("10.0.0.1/24")
	w.store("a", marked)
	w.noted(w.gets("a", "10.0.0.1", status("10.0.0.1")), ReasonForeign)
}

func TestANewLeaderKeepsAnOverwrittenAddressForItsService(t *testing.T) {
	w := withDefault(t, "10.0.0.1")
	w.gets("owner", "10.0.0.1")
	w.gets("a-waiter", "")
	w.store("owner", status("192.0.2.1"))
	w.newLeader()
	w.ledger.ReserveInOrder(w.now)
	w.gets("a-waiter", "")
	w.gets("owner", "10.0.0.1")
}

func TestReplacingAServiceWithAnotherRequestMovesIt(t *testing.T) {
	w := withDefault(t, "10.0.0.1-10.0.0.9")
	w.gets("a", "10.0.0.1")
	w.gets("a", "10.0.0.7", func(s *corev1.Service) { s.Annotations = nil }, asks("10.0.0.7"))
}

func TestReevaluateOverAnothersAddressWaitsForAFreeOne(t *testing.T) {
	w := withDefault(t, "10.0.0.1")
	w.gets("owner", "10.0.0.1")
	w.refused(w.gets("k3s", "192.0.2.1", status("192.0.2.1"), reevaluate), CauseExhausted)
	w.delete("owner")
	w.gets("k3s", "10.0.0.1")
}

func TestAnAddedHostNameCountsAsRivalry(t *testing.T) {
	w := withDefault(t, "10.0.0.1")
	w.gets("a", "10.0.0.1")
	w.store("a", func(s *corev1.Service) {
		s.Status.LoadBalancer.Ingress = append(s.Status.LoadBalancer.Ingress, corev1.LoadBalancerIngress{Hostname: "lb.example.com"})
	})
	if d := w.ledger.Decide(w.now, w.ledger.accounts["a"]); !d.Restores {
		t.Error("the restore is not counted, so the fight would never slow down")
	}
}

func TestAnOddPoolNameIsQuotedAndCut(t *testing.T) {
	w := withDefault(t, "10.0.0.1")
	d := w.gets("a", "10.0.0.1", marked, status("10.0.0.1"), inGroup("\x1b[2J"+strings.Repeat("x", 100_000)))
	w.noted(d, reasonMismatch)
	if text := d.Warnings[0].Message; strings.Contains(text, "\x1b") || len(text) > 500 {
		t.Errorf("the warning is %.600q", text)
	}
}

func TestEveryWriteThatCanStillLandKeepsItsAddressBooked(t *testing.T) {
	w := withDefault(t, "10.0.0.1")
	w.store("a")
	inDoubt := w.ledger.Decide(w.now, w.ledger.accounts["a"]).Change
	w.group("default", local("", "10.0.0.2"))
	w.ledger.Decide(w.now, w.ledger.accounts["a"])
	w.group("other", local("", "10.0.0.1"))
	w.refused(w.gets("b", "", inGroup("other")), CauseExhausted)
	w.apply("a", inDoubt)
	w.gets("a", "10.0.0.1")
	w.gets("c", "10.0.0.2")
}
