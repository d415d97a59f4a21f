package ucloud

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"purelb/test/ulbsim"
)

// The numbered tests are the fixes and features in the change record and the
// manual of UK8S's CloudProvider plugin.

func Test01RestartAtAnyPointKeepsOneBalancerAndItsAddress(t *testing.T) {
	w := parallelWorld(t)
	w.create("web", nil)
	address := ""
	// Each life is one call longer than the last, until one is long enough.
	for life, done := 1, false; !done; life++ {
		ctx := &crashableContext{Context: t.Context()}
		calls := 0
		w.sim.Inject(func(ulbsim.Call) ulbsim.Fault {
			if calls++; calls == life {
				ctx.crash()
			}
			return ulbsim.Fault{Drop: calls == life}
		})
		w.ctx = ctx
		w.restart()
		done = w.pass("web") == nil
		if address != "" {
			want(t, "address", w.address("web"), address)
		}
		address = w.address("web")
	}
	w.wantCounts(1, 1)
	want(t, "address", address, w.inventory().eips[0].IP)
}

func Test02FailedLookupOrLostReplyGivesNoSecondBalancer(t *testing.T) {
	w := parallelWorld(t)
	w.create("web", nil)
	w.failOnce("CreateULB", ulbsim.Fault{Drop: true})
	want(t, "the pass fails", w.pass("web") != nil, true)

	lookups := func() {
		stall := make(chan struct{})
		defer close(stall)
		for _, fault := range []ulbsim.Fault{{Code: 4103}, {Code: 4086}, {Code: 110}, {Body: "{}"}, {Body: "<html>"}, {Hold: stall}} {
			if fault.Hold != nil {
				w.ctl.gateway.timing.call = 20 * time.Millisecond
			}
			w.failAlways("DescribeULBSimple", fault)
			for range 2 {
				w.advance(time.Hour)
				want(t, "the pass fails", w.pass("web") != nil, true)
			}
		}
		w.sim.Inject(nil)
		w.restart()
		w.sync("web")
		w.wantCounts(1, 1)
	}
	lookups() // With the ID unknown,
	lookups() // and known.
}

func Test03IDIsWrittenAndUsed(t *testing.T) {
	w := parallelWorld(t)
	w.serve("web", nil)
	id := w.inventory().balancers[0].ID
	want(t, annProvisioned, w.get("web").Annotations[annotationPrefix+annProvisioned], id)
	w.sim.TakeCalls()
	w.sync("web")
	lookups := w.calls("DescribeULBSimple")
	want(t, "lookups", len(lookups), 1)
	want(t, "ULBId", lookups[0].Params.Get("ULBId"), id)
}

func Test04IDIsWrittenWithLocalPolicy(t *testing.T) {
	w := parallelWorld(t)
	w.create("web", nil)
	w.edit("web", local)
	w.sync("web")
	want(t, annProvisioned, w.get("web").Annotations[annotationPrefix+annProvisioned], w.inventory().balancers[0].ID)
}

func Test05RenamedBalancerIsFoundByItsEIP(t *testing.T) {
	w := parallelWorld(t)
	w.serve("web", nil)
	address := w.address("web")
	w.sim.Console(func(c *ulbsim.Cloud) { c.Balancers[0].Name, c.Balancers[0].Remark = "renamed", "" })
	w.edit("web", func(svc *corev1.Service) { svc.Annotations = nil })
	w.sim.TakeCalls()
	w.sync("web")
	want(t, "writes", w.cloudWrites(), nil)
	want(t, "address", w.address("web"), address)

	w.remove("web") // Nothing shows any more that it is ours.
	w.wantCounts(1, 1)
	w.wantEvent(reasonKept, "may be yours")
}

func Test06LookupsDoNotGrowWithTheProject(t *testing.T) {
	t.Parallel()
	count := func(others int) int {
		w := newWorld(t)
		w.serve("web", nil)
		w.sim.Console(func(c *ulbsim.Cloud) {
			c.PageLimit = 5
			for range others {
				c.AddEIP(ulbsim.EIP{BoundTo: c.AddBalancer(ulbsim.Balancer{Kind: ulbsim.ULB4}).ID})
			}
		})
		w.sim.TakeCalls()
		w.edit("web", func(svc *corev1.Service) { setPorts(svc, 81) })
		w.sync("web")
		w.remove("web")
		return len(w.sim.TakeCalls())
	}
	want(t, "calls", count(60), count(0))
}

func Test07ControllerMadeBalancerCannotBeNamed(t *testing.T) {
	w := parallelWorld(t)
	w.serve("first", nil)
	id := w.balancer("first").ID
	w.create("second", ann{annID: id}, 81)
	for range 2 {
		before := w.inventory()
		w.refused("second", id, "a controller made")
		want(t, "the cloud", w.inventory(), before)
		w.sim.Console(func(c *ulbsim.Cloud) { c.Balancers[0].Name, c.Balancers[0].Remark = "renamed", "" })
	}
	w.annotate("first", ann{annID: id}) // Its own is the exception.
	w.sync("first")
	w.remove("first")
	w.wantCounts(0, 0)
}

func Test08LongestNamesGetABalancer(t *testing.T) {
	w := parallelWorld(t)
	stem := strings.Repeat("n", 63) + "/" + strings.Repeat("s", 62)
	w.serve(stem+"a", nil, 65535-30000)
	w.serve(stem+"b", nil)
	a, b := w.balancer(stem+"a").Name, w.balancer(stem+"b").Name
	if a == b || !strings.HasSuffix(a, ".svc."+ulbsim.ClusterID) {
		t.Errorf("got the names %q and %q, want two that differ and end in the cluster's ID", a, b)
	}
}

func Test09FailedFirstListenerIsFinishedOnTheSameBalancer(t *testing.T) {
	w := parallelWorld(t)
	w.create("web", nil)
	w.failOnce("CreateVServer", ulbsim.Fault{Code: 150})
	want(t, "the pass fails", w.pass("web") != nil, true)
	want(t, "address before a listener exists", w.address("web"), "")
	w.sync("web")
	w.wantCounts(1, 1)
	want(t, "listeners", w.listening("web"), "TCP/80 uhost-1:80 uhost-2:80")
}

func Test10SubnetIsHonoured(t *testing.T) {
	w := parallelWorld(t)
	w.serve("chosen", ann{annType: "inner", annSubnet: "subnet-other"})
	w.serve("plain", ann{annType: "inner"})
	want(t, "subnet", w.balancer("chosen").Subnet, "subnet-other")
	want(t, "default subnet", w.balancer("plain").Subnet, ulbsim.Subnet)
}

func Test11InnerHTTPIsAnInternalULB7(t *testing.T) {
	w := parallelWorld(t)
	w.serve("web", ann{annType: "inner", annProtocol: "https", annSSLPorts: "443", annSSLCert: "ssl-1"}, 80, 443)
	lb := w.balancer("web")
	w.wantCounts(1, 0)
	want(t, "an internal proxy", lb.Internal && lb.Kind == ulbsim.ULB7, true)
	want(t, "address", w.address("web"), lb.PrivateIP)
	want(t, "listeners", w.listening("web"), "HTTP/80 uhost-1:30080 uhost-2:30080; HTTPS/443 uhost-1:30443 uhost-2:30443")
	want(t, "certificates", lb.Listeners[1].Certificates, []string{"ssl-1"})
}

func Test12RequestProxyCarriesTCP(t *testing.T) {
	w := parallelWorld(t)
	w.serve("db", ann{annListenType: "requestproxy", annProtocol: "tcp"})
	want(t, "kind", w.balancer("db").Kind, ulbsim.ULB7)
	want(t, "listeners", w.listening("db"), "TCP/80 uhost-1:30080 uhost-2:30080")
	want(t, "ipMode", *w.get("db").Status.LoadBalancer.Ingress[0].IPMode, corev1.LoadBalancerIPModeProxy)
}

func secondPortUDP(svc *corev1.Service) { svc.Spec.Ports[1].Protocol = corev1.ProtocolUDP }

func Test13TCPAndUDPShareAULB4(t *testing.T) {
	w := parallelWorld(t)
	w.create("dns", ann{annProtocol: "tcp/udp"}, 53, 53)
	w.edit("dns", secondPortUDP)
	w.sync("dns")
	w.wantCounts(1, 1)
	want(t, "listeners", w.listening("dns"), "TCP/53 uhost-1:53 uhost-2:53; UDP/53 uhost-1:53 uhost-2:53")
	want(t, "the UDP check", w.balancer("dns").Listeners[1].Monitor, "Port")
	want(t, "ipMode", *w.get("dns").Status.LoadBalancer.Ingress[0].IPMode, corev1.LoadBalancerIPModeVIP)
	w.wantQuiet("dns")
}

func Test14CustomChecksAreForUDPOnly(t *testing.T) {
	w := parallelWorld(t)
	w.create("dns", ann{annMonitor: "customize", annMonitorRequest: "", annMonitorResponse: ""}, 53, 53)
	w.edit("dns", secondPortUDP)
	w.sync("dns")
	w.annotate("dns", ann{annMonitorRequest: "ping &=? ", annMonitorResponse: "pong"})
	w.sync("dns")
	tcp, udp := w.balancer("dns").Listeners[0], w.balancer("dns").Listeners[1]
	want(t, "TCP", []string{tcp.Monitor, tcp.Request, tcp.Response}, []string{"Port", "", ""})
	want(t, "UDP", []string{udp.Monitor, udp.Request, udp.Response}, []string{"Customize", "ping &=? ", "pong"})
	w.wantQuiet("dns")
}

func Test15ApplicationIsAnALB(t *testing.T) {
	w := parallelWorld(t)
	w.serve("web", ann{annListenType: "application", annPayMode: "year", annQuantity: "2"})
	lb := w.balancer("web")
	want(t, "kind and billing", lb.Kind+" "+lb.ChargeType, "Application Year")
	want(t, "periods", lb.Quantity, 2)
	want(t, "address", w.address("web"), w.inventory().eips[0].IP)
	want(t, "listeners", w.listening("web"), "HTTP/80 uhost-1:30080 uhost-2:30080")
	want(t, "ipMode", *w.get("web").Status.LoadBalancer.Ingress[0].IPMode, corev1.LoadBalancerIPModeProxy)
}

func Test16ServicesShareAnALB(t *testing.T) {
	w := parallelWorld(t)
	shared := ann{annID: w.userBalancer(ulbsim.ALB, false)}
	w.serve("first", shared, 80)
	before := w.inventory()

	w.serve("second", shared, 81)
	w.edit("second", func(svc *corev1.Service) { setPorts(svc, 82) })
	w.annotate("second", ann{annMethod: "leastconn"})
	w.sync("second")
	want(t, "listeners", w.listening("second"), "HTTP/82 uhost-1:30082 uhost-2:30082")
	want(t, "address", w.address("second"), w.address("first"))
	want(t, "the others' listeners", w.balancer("first").Listeners[:2], before.balancers[0].Listeners)

	w.remove("second")
	want(t, "the cloud", w.inventory(), before)
}

func Test17BandwidthFollowsOnlyTheAnnotation(t *testing.T) {
	w := parallelWorld(t)
	resize := func(mbps int) { w.sim.Console(func(c *ulbsim.Cloud) { c.EIPs[0].Bandwidth = mbps }) }
	w.serve("web", ann{annEIPPayMode: "bandwidth"})
	want(t, "default", w.inventory().eips[0].Bandwidth, 2)
	resize(50)
	w.wantQuiet("web")
	w.annotate("web", ann{annEIPBandwidth: "10"})
	for range 2 {
		w.sync("web")
		want(t, "annotated", w.inventory().eips[0].Bandwidth, 10)
		resize(50)
	}
}

func Test18BackendsDoNotHoldUpTheAddress(t *testing.T) {
	w := parallelWorld(t)
	w.addNodes(10)
	gate := make(chan struct{})
	w.failAlways("AllocateBackend", ulbsim.Fault{Hold: gate})
	w.create("web", nil)
	done := make(chan error)
	go func() { done <- w.pass("web") }()
	under := 0
	w.eventually("parallel calls", func() bool { under += len(w.calls("AllocateBackend")); return under == parallelAdds })
	address := w.address("web")
	close(gate)
	want(t, "the pass's error", <-done, nil) // Though the simulator's backends are never healthy.
	want(t, "address before any backend", address, w.inventory().eips[0].IP)
}

func Test19LocalPolicyFollowsPods(t *testing.T) {
	w := parallelWorld(t)
	w.addNodes(1)
	w.setPods("web", 2)
	w.serve("web", nil)
	want(t, "Cluster", w.listening("web"), "TCP/80 uhost-1:80 uhost-2:80 uhost-3:80")
	w.run()
	w.edit("web", local)
	w.eventually("one backend", func() bool { return w.listening("web") == "TCP/80 uhost-2:80" })
	w.setPods("web", 1, 3)
	w.eventually("the move", func() bool { return w.listening("web") == "TCP/80 uhost-1:80 uhost-3:80" })
	w.setPods("web")
	w.eventually("no backend", func() bool { return w.listening("web") == "TCP/80" })
}

func Test20BurstOfEndpointsCostsOneUpdate(t *testing.T) {
	w := parallelWorld(t)
	w.addNodes(8)
	w.timing.batch = time.Hour
	w.restart()
	w.create("web", nil)
	w.edit("web", local)
	w.setPods("web", 1)
	w.serve("other", nil)
	w.ctl.process(w.ctx, "default/web")
	w.ctl.process(w.ctx, "default/other")
	w.sim.TakeCalls()

	w.loop = w.ctl
	for n := 2; n <= 10; n++ {
		w.setPods("web", n)
		w.setPods("other", n)
	}
	want(t, "passes due within the period", w.ctl.queue.Len(), 0)
	w.ctl.timing.batch = time.Millisecond
	go w.ctl.watch(w.ctx)
	key, _ := w.ctl.queue.Get()
	w.ctl.process(w.ctx, key)
	w.ctl.queue.Done(key)
	want(t, "writes", w.cloudWrites(), []string{"AllocateBackend", "ReleaseBackend"})
	want(t, "further passes due", w.ctl.queue.Len(), 0)
	want(t, "listeners", w.listening("web"), "TCP/80 uhost-10:80")
}

func Test21IneligibleNodesAreNoBackends(t *testing.T) {
	w := parallelWorld(t)
	w.addNodes(3)
	w.editNode(2, func(n *corev1.Node) { n.Labels["node.kubernetes.io/exclude-from-external-load-balancers"] = "" })
	w.editNode(3, func(n *corev1.Node) { n.Labels["node-role.kubernetes.io/master"] = "" })
	w.editNode(4, func(n *corev1.Node) { n.Labels["node-role.kubernetes.io/control-plane"] = "" })
	w.editNode(5, notReady)
	w.serve("web", nil)
	want(t, "listeners", w.listening("web"), "TCP/80 uhost-1:80")
}

func Test22NodeChangeDoesNotWaitForAPeriod(t *testing.T) {
	w := parallelWorld(t)
	w.timing.batch = time.Hour
	w.run()
	w.create("web", nil)
	w.eventually("two backends", func() bool { return w.listening("web") == "TCP/80 uhost-1:80 uhost-2:80" })
	w.editNode(1, notReady)
	w.eventually("one to leave", func() bool { return w.listening("web") == "TCP/80 uhost-2:80" })
	w.addNodes(1)
	w.eventually("one to join", func() bool { return w.listening("web") == "TCP/80 uhost-2:80 uhost-3:80" })
}

func Test23CordonedNodeStaysUnlessAsked(t *testing.T) {
	w := parallelWorld(t)
	w.editNode(1, func(n *corev1.Node) { n.Spec.Unschedulable = true })
	w.create("web", nil)
	for value, backends := range map[string]string{"-": "uhost-1:80 uhost-2:80", "false": "uhost-1:80 uhost-2:80", "true": "uhost-2:80"} {
		w.annotate("web", ann{annRemoveCordoned: value})
		w.sync("web")
		want(t, "with "+value, w.listening("web"), "TCP/80 "+backends)
	}
}

func Test24FirewallIsTouchedOnlyWhenAsked(t *testing.T) {
	w := parallelWorld(t)
	w.serve("plain", asULB7)
	for _, c := range w.sim.TakeCalls() {
		if c.Params.Has("FirewallId") || c.Action == "GrantFirewall" {
			t.Errorf("%s names a firewall", c.Action)
		}
	}
	w.serve("guarded", ann{annProtocol: "http", annFirewall: "firewall-1"})
	want(t, "at creation", w.calls("CreateULB")[0].Params.Get("FirewallId"), "firewall-1")
	w.annotate("guarded", ann{annFirewall: "firewall-2"})
	w.sync("guarded")
	want(t, "after a change", w.balancer("guarded").Firewall, "firewall-2")
	w.wantQuiet("guarded")
}

func Test25SDKNeverResendsACreate(t *testing.T) {
	t.Parallel()
	for action, annotations := range map[string]ann{"CreateULB": nil, "AllocateEIP": nil, "CreateVServer": nil, "AllocateBackend": nil, "CreateLoadBalancer": asALB, "CreateListener": asALB, "AddTargets": asALB} {
		// The SDK deems both of these worth a retry.
		for _, fault := range []ulbsim.Fault{{Drop: true}, {Code: 4118}} {
			w := newWorld(t)
			w.editNode(2, notReady) // A batch of several would be split and sent again, on purpose.
			w.failAlways(action, fault)
			w.create("web", annotations)
			want(t, "the pass fails", w.pass("web") != nil, true)
			want(t, action+" calls", len(w.calls(action)), 1)
		}
	}
}

func Test26NoTelemetryIsSent(t *testing.T) {
	w := parallelWorld(t)
	w.serve("web", nil)
	w.remove("web")
	actions := map[string]bool{}
	for _, c := range w.sim.TakeCalls() {
		actions[c.Action] = true
	}
	want(t, "all actions", slices.Sorted(maps.Keys(actions)), []string{
		"AllocateBackend", "AllocateEIP", "BindEIP", "CreateULB", "CreateVServer", "DeleteULB", "DeleteVServer",
		"DescribeEIP", "DescribeLoadBalancers", "DescribeULBSimple", "DescribeVServer", "ReleaseEIP", "UnBindEIP",
	})
}

func Test27DeletionRemovesOnlyWhatWasMade(t *testing.T) {
	w := parallelWorld(t)
	services := map[string]ann{
		"ulb4": nil, "ulb7": asULB7, "alb": asALB,
		"on-ulb": {annID: w.userBalancer(ulbsim.ULB4, false)}, "on-alb": {annID: w.userBalancer(ulbsim.ALB, false)},
	}
	before := w.inventory()
	for name, annotations := range services {
		w.serve(name, annotations)
	}
	w.wantCounts(5, 5)
	for name := range services {
		w.remove(name)
	}
	want(t, "the cloud", w.inventory(), before)
}

func Test28TakenPortFailsTheNewService(t *testing.T) {
	w := parallelWorld(t)
	shared := ann{annID: w.userBalancer(ulbsim.ULB4, false)}
	w.serve("old", shared, 80)
	before := w.inventory()
	w.create("new", shared, 81, 80)
	w.refused("new", "port 80 is taken")
	want(t, "the cloud", w.inventory(), before)
	want(t, "address", w.address("new"), "")
	w.remove("old")
	w.sync("new")
}

func Test29ManyNodesAndManyPorts(t *testing.T) {
	w := parallelWorld(t)
	w.sim.Console(func(c *ulbsim.Cloud) { c.PageLimit = 20 })
	var ports []int32
	for n := range int32(25) {
		ports = append(ports, 100+n)
	}
	for name, annotations := range map[string]ann{"ulb": nil, "alb": asALB} {
		w.serve(name, annotations, ports...)
		want(t, "backends", strings.Count(w.listening(name), "uhost-"), 50)
		w.wantQuiet(name)
	}

	w.addNodes(43)
	w.serve("wide", asALB)
	want(t, "calls", len(w.calls("AddTargets")), 3)
	want(t, "targets", strings.Count(w.listening("wide"), "uhost-"), 45)
	w.edit("wide", local)
	w.sync("wide")
	want(t, "listeners", w.listening("wide"), "HTTP/80")
}

func Test30InternalALBNeverGetsAnEIP(t *testing.T) {
	w := parallelWorld(t)
	w.serve("new", ann{annListenType: "application", annType: "inner", annSubnet: "subnet-other", annEIPBandwidth: "5"})
	w.serve("existing", ann{annID: w.userBalancer(ulbsim.ALB, true), annType: "inner"})
	want(t, "subnet", w.balancer("new").Subnet, "subnet-other")
	w.wantEvent(reasonIgnored, annEIPBandwidth, "no EIP")
	for _, name := range []string{"new", "existing"} {
		w.annotate(name, ann{annType: "outer"})
		w.sync(name)
		w.wantEvent(reasonImmutable, name, "stays inner")
		want(t, "address", w.address(name), w.balancer(name).PrivateIP)
	}
	w.wantCounts(2, 0)
}

func Test31MissingNodePortsAndFailedBackendsAreReported(t *testing.T) {
	w := parallelWorld(t)
	for name, annotations := range map[string]ann{"ulb7": asULB7, "alb": asALB, "ulb4": nil} {
		w.create(name, annotations)
		w.edit(name, func(svc *corev1.Service) { svc.Spec.Ports[0].NodePort = 0 })
	}
	w.refused("ulb7", "ulb7", "no nodePort")
	w.refused("alb", "alb", "no nodePort")
	w.wantCounts(0, 0)

	w.failOnce("AllocateBackend", ulbsim.Fault{Code: 63032})
	w.run()
	w.eventually("the retry", func() bool { return w.listening("ulb4") == "TCP/80 uhost-1:80 uhost-2:80" })
	w.wantEvent(reasonFailed, "add uhost-", "63032")
}
