package ucloud

import (
	"cmp"
	"errors"
	"maps"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"pgregory.net/rapid"

	"purelb/internal/model/marks"
	"purelb/test/ulbsim"
)

func TestListenerOptionsAreSentAndChangeInPlace(t *testing.T) {
	t.Parallel()
	for listenType, monitor := range map[string]string{"RequestProxy": "Path", "APPLICATION": "HTTP"} {
		w := newWorld(t)
		w.serve("web", ann{"vserver-listentype": listenType, annProtocol: "https", annSSLPorts: " 443 ", "ssl-cert": "ssl-1"}, 443)
		w.sim.Console(func(c *ulbsim.Cloud) { c.Balancers[0].Listeners[0].Console.Compression = true })
		expected := *w.balancer("web").Listeners[0]
		w.annotate("web", ann{
			annMethod: "leastconn", annTimeout: "300", annPersistence: "userdefined", annPersistenceInfo: "session", "ssl-cert": "ssl-2",
			annMonitor: strings.ToLower(monitor), annMonitorDomain: "example.com", annMonitorPath: "health/ready",
		})
		w.sync("web")
		expected.Method, expected.Timeout, expected.Persistence, expected.PersistenceInfo = "Leastconn", 300, "UserDefined", "session"
		expected.Monitor, expected.Domain, expected.Path, expected.Certificates = monitor, "example.com", "/health/ready", []string{"ssl-2"}
		want(t, "listener", *w.balancer("web").Listeners[0], expected)
		want(t, "warnings", len(w.eventsWith("CloudSetting")), 0)
		w.wantQuiet("web")

		w.annotate("web", ann{annMonitorDomain: "-"})
		w.sync("web")
		w.wantEvent(reasonImmutable, "cannot clear")
		w.wantQuiet("web")

		w.annotate("web", ann{"ssl-cert": "ssl-typo"})
		want(t, "code", codeOf(w.pass("web")), 4210)
		want(t, "listener after a wrong certificate", *w.balancer("web").Listeners[0], expected)
	}
}

func TestUpdateKeepsWhatOnlyTheConsoleSets(t *testing.T) {
	t.Parallel()
	for _, listenType := range []string{proxying, albType} {
		w := newWorld(t)
		w.serve("web", ann{annListenType: listenType, annProtocol: "https", annSSLPorts: "443", annSSLCert: "ssl-1", annMonitor: "path"}, 80, 443)
		set := []ulbsim.ConsoleOptions{{Compression: true, RedirectPort: 443}, {HTTP2: true, SecurityPolicy: "security-1"}}
		if listenType == albType {
			set[0].TargetProtocol, set[1].TargetProtocol = "HTTP", "HTTPS"
			set[1].Check = ulbsim.CheckTuning{Port: 9, Interval: 7, TimeOut: 6, UpCounts: 5, DownCounts: 4, Method: "HEAD", HTTPVersion: "HTTP1.1", ResponseCode: "3xx"}
		}
		w.sim.Console(func(c *ulbsim.Cloud) {
			for i, l := range c.Balancers[0].Listeners {
				l.Console = set[i]
			}
		})
		w.wantQuiet("web")
		w.annotate("web", ann{annMethod: "source"})
		w.sync("web")
		for i, l := range w.balancer("web").Listeners {
			want(t, "method", l.Method, "Source")
			want(t, listenType+" "+l.Protocol, l.Console, set[i])
		}
	}
}

func TestHealthCheckThatWasTurnedOffComesBack(t *testing.T) {
	w := parallelWorld(t)
	w.serve("web", asALB)
	w.sim.Console(func(c *ulbsim.Cloud) { c.Balancers[0].Listeners[0].Console.CheckOff = true })
	w.sync("web")
	want(t, "off", w.balancer("web").Listeners[0].Console.CheckOff, false)
	w.wantQuiet("web")
}

func TestEIPAnnotations(t *testing.T) {
	w := parallelWorld(t)
	w.serve("plain", nil)
	w.serve("traffic", ann{annEIPPayMode: "traffic", annEIPBandwidth: "30", annEIPChargeType: "year", annEIPQuantity: "3", annEIPOperator: "bgppro"})
	w.serve("shared", ann{annEIPPayMode: "sharebandwidth", annEIPShare: "bwshare-1", annEIPBandwidth: "0", annEIPChargeType: "dynamic"})
	for i, expected := range []eipSpec{
		{payMode: "Bandwidth", chargeType: "Month", operator: "Bgp", bandwidth: 2, quantity: 1},
		{payMode: "Traffic", chargeType: "Year", operator: "BGPPro", bandwidth: 30, quantity: 3},
		{payMode: "ShareBandwidth", share: "bwshare-1", chargeType: "Dynamic", operator: "Bgp", quantity: 1},
	} {
		e := w.inventory().eips[i]
		want(t, e.Name, eipSpec{e.PayMode, e.Share, e.ChargeType, e.Operator, e.Bandwidth, e.Quantity}, expected)
	}
	w.wantQuiet("shared")
	w.annotate("traffic", ann{annEIPPayMode: "bandwidth"})
	w.sync("traffic")
	want(t, "pay mode", w.inventory().eips[1].PayMode, "Bandwidth")
	want(t, "the line abroad", settings{region: "sg"}.defaultOperator(), "International")
}

func TestFixedSettingsThatTheCloudDoesNotReportAreRemembered(t *testing.T) {
	w := parallelWorld(t)
	withoutSubnet := func(id string) string {
		w.sim.Console(func(c *ulbsim.Cloud) { c.Balancer(id).Subnet = "" })
		return id
	}
	withoutSubnet(w.pluginService("ulb", ann{annSubnet: "subnet-first", annEIPQuantity: "3"}))
	alb := w.pluginService("alb", ann{annListenType: "application", annQuantity: "2"})
	w.sync("ulb")
	w.sync("alb")
	want(t, "Events before a change", len(w.eventsWith(reasonImmutable)), 0)

	w.restart()
	w.annotate("ulb", ann{annSubnet: "subnet-2", annEIPQuantity: "5"})
	w.annotate("alb", ann{annQuantity: "5"})
	w.sync("ulb")
	w.sync("alb")
	w.wantEvent(reasonImmutable, annSubnet, "stays subnet-first")
	w.wantEvent(reasonImmutable, annEIPQuantity, "stays at 3 periods")
	w.wantEvent(reasonImmutable, alb, "stays at 2 periods")
	w.wantQuiet("ulb")

	w.serve("named", ann{annID: withoutSubnet(w.userBalancer(ulbsim.ULB4, false)), annSubnet: "subnet-2"})
	w.wantEvent(reasonIgnored, "named", annSubnet, "stays in its subnet")
}

func TestFixedAnnotationsAreReportedAndChangeNothing(t *testing.T) {
	w := parallelWorld(t)
	w.serve("web", asALB)
	before, address := w.inventory(), w.address("web")
	for name, value := range map[string]string{
		annType: "inner", annListenType: "requestproxy", annSubnet: "subnet-2", annPayMode: "year", annQuantity: "5",
		annEIPChargeType: "year", annEIPQuantity: "5", annEIPOperator: "Telecom", annEIPPayMode: "sharebandwidth",
	} {
		w.annotate("web", ann{name: value, annEIPShare: "bwshare-1"})
		w.sync("web")
		w.wantEvent(reasonImmutable, annotationPrefix+name+"=", value)
		w.wantQuiet("web")
		w.annotate("web", ann{name: cmp.Or(asALB[name], "-")})
	}
	want(t, "the cloud", w.inventory(), before)
	want(t, "address", w.address("web"), address)
}

func TestBadInputIsRefusedBeforeAnythingIsBought(t *testing.T) {
	w := parallelWorld(t)
	for words, annotations := range map[string]ann{
		`type="public": use one of outer, inner`:  {annType: "public"},
		`listentype="network"`:                    {annListenType: "network"},
		"NLB is not supported":                    {annID: "nlb-1"},
		"use one resource ID":                     {annSubnet: "a&b=c"},
		"from 1 to 10000":                         {annEIPBandwidth: "2M"},
		"from 1 to 300":                           {annEIPPayMode: "traffic", annEIPBandwidth: "301"},
		"also set eip-sharebandwidthid":           {annEIPPayMode: "sharebandwidth"},
		"also set vserver-session-persistence-in": {annPersistence: "userdefined"},
		"also set vserver-ssl-cert":               {annProtocol: "https", annSSLPorts: "80"},
		"also set vserver-ssl-port":               {annProtocol: "https", annSSLCert: "ssl-1"},
		"every port would serve plain HTTP":       {annProtocol: "https"},
		"commas between":                          {annSSLPorts: "80;443"},
		"TLS needs":                               {annSSLPorts: "80", annSSLCert: "ssl-1"},
		"only an external ULB7":                   {annFirewall: "firewall-1"},
		"does not count connections":              {annMethod: "leastconn"},
		"only a ULB4 has this method":             {annProtocol: "http", annMethod: "consistenthash"},
		"60 to 900":                               {annTimeout: "30"},
		"use 1 to 86400":                          {annProtocol: "http", annTimeout: "0"},
		"only HTTP and HTTPS":                     {annListenType: "application", annProtocol: "tcp"},
		"at most 255 bytes":                       {annMonitorPath: strings.Repeat("x", 256)},
	} {
		w.create("web", annotations)
		w.refused("web", words)
	}
	for words, change := range map[string]func(*corev1.Service){
		"port 81 is SCTP": func(svc *corev1.Service) { svc.Spec.Ports[1].Protocol = corev1.ProtocolSCTP },
		"port 81 is UDP":  secondPortUDP,
		"IPv4 only":       func(svc *corev1.Service) { svc.Spec.IPFamilies = []corev1.IPFamily{corev1.IPv6Protocol} },
		"every client could connect, since spec.loadBalancerSourceRanges": func(svc *corev1.Service) {
			svc.Spec.LoadBalancerSourceRanges = []string{"192.0.2.0/24"}
		},
		"every client could connect, since annotation": func(svc *corev1.Service) {
			svc.Annotations[corev1.AnnotationLoadBalancerSourceRangesKey] = "192.0.2.0/24"
		},
		"has 51 ports": func(svc *corev1.Service) { setPorts(svc, make([]int32, 51)...) },
	} {
		w.create("web", asULB7, 80, 81)
		w.edit("web", change)
		w.refused("web", words)
	}
	want(t, "writes to the cloud", w.cloudWrites(), nil)
	want(t, "writes to Services", w.writes, 0)
}

func TestSettingsWithNoEffectAreReported(t *testing.T) {
	w := parallelWorld(t)
	idle := ann{
		"vserver-metod": "source", annPayMode: "year", annQuantity: "2", annDirect: "true", annTimeout: "60", annPersistenceInfo: "key",
		annMonitor: "path", annMonitorDomain: "example.com", annMonitorPath: "x", annMonitorRequest: "a", annMonitorResponse: "b",
		annEIPShare: "bwshare-1",
	}
	w.create("web", idle)
	w.edit("web", func(svc *corev1.Service) {
		svc.Spec.LoadBalancerIP, svc.Spec.IPFamilies = "192.0.2.1", []corev1.IPFamily{corev1.IPv4Protocol, corev1.IPv6Protocol}
		svc.Annotations["purelb.io/servicegroup"] = "default"
	})
	w.sync("web")
	w.wantEvent(reasonIgnored, `did you mean "purelb.io/service-group"?`)
	for name := range idle {
		w.wantEvent(reasonIgnored, annotationPrefix+name)
	}
	w.wantEvent(reasonIgnored, "loadBalancerIP")
	w.wantEvent(reasonIgnored, "IPv6")
	w.wantQuiet("web")

	w.serve("plain", asULB7)
	w.edit("plain", func(svc *corev1.Service) {
		svc.Annotations[poolAnnotation], svc.Spec.LoadBalancerSourceRanges = "default", []string{"192.0.2.0/24"}
	})
	w.sync("plain")
	w.wantEvent(reasonIgnored, "names a pool")
	w.wantEvent(reasonExposed, "loadBalancerSourceRanges")

	w.serve("sticky", ann{annPersistence: "serverinsert"})
	w.edit("sticky", func(svc *corev1.Service) {
		svc.Annotations[corev1.AnnotationLoadBalancerSourceRangesKey] = "192.0.2.0/24"
	})
	w.sync("sticky")
	w.wantEvent(reasonIgnored, "sticky", annPersistence+"=", "from 60 to 900")
	w.wantEvent(reasonExposed, "sticky", corev1.AnnotationLoadBalancerSourceRangesKey)

	w.serve("pods", ann{annID: w.userBalancer(ulbsim.ALB, false), annQuantity: "2", annDirect: "true", annRemoveCordoned: "true"})
	w.wantEvent(reasonIgnored, "pods", annQuantity, "nothing is bought")
	w.wantEvent(reasonIgnored, "pods", annRemoveCordoned)
}

func TestBadEditLeavesTheLastGoodVersionServing(t *testing.T) {
	w := parallelWorld(t)
	w.serve("web", ann{annMethod: "source"})
	address := w.address("web")
	for _, bad := range []ann{{annMethod: "fastest"}, {annMethod: "-", annProtocol: "http"}} {
		w.annotate("web", bad)
		w.addNodes(1)
		w.refused("web")
		want(t, "backends", strings.Count(w.listening("web"), "uhost-"), len(w.nodes()))
		want(t, "method", w.balancer("web").Listeners[0].Method, "Source")
		want(t, "address", w.address("web"), address)
	}
	w.remove("web")
	w.wantCounts(0, 0)
}

func TestDescribeBeforeThereIsARecord(t *testing.T) {
	for expected, annotations := range map[marks.CloudBinding]ann{
		{Kind: "ULB7"}:              {annProtocol: "http", annType: "inner", annMethod: "bad"},
		{Kind: "ALB", ID: "alb-1"}:  {annID: "alb-1"},
		{Kind: "ULB4", ID: "ulb-1"}: {annProvisioned: "ulb-1"},
	} {
		svc := &corev1.Service{Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer}}
		svc.Annotations = map[string]string{}
		setAnnotations(svc, annotations)
		got, _ := marks.ReadCloudBinding(svc)
		want(t, "binding", got, expected)
	}
}

func TestNamesFitAndNameTheCluster(t *testing.T) {
	label := rapid.StringMatching(`[a-z][a-z0-9-]{0,62}`)
	rapid.Check(t, func(t *rapid.T) {
		var svc corev1.Service
		svc.Name, svc.Namespace = label.Draw(t, "name"), label.Draw(t, "namespace")
		cluster := rapid.StringMatching(`[a-z0-9-]{1,30}`).Draw(t, "cluster")
		ours, given := marksFor(&svc, cluster), keptMarks(&svc)
		if len(ours.name) > maxName || len(given.name) > maxName || !ours.inCluster(cluster) || given.managed(cluster) {
			t.Fatalf("got %+v, and %+v when given up", ours, given)
		}
	})
}

func TestBackendDiffConverges(t *testing.T) {
	targets := rapid.SliceOf(rapid.Custom(func(t *rapid.T) target {
		return target{host: rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "host"), port: rapid.IntRange(1, 2).Draw(t, "port")}
	}))
	rapid.Check(t, func(t *rapid.T) {
		var have []backend
		count := map[target]int{}
		for _, old := range targets.Draw(t, "have") {
			have = append(have, backend{target: old})
			count[old]++
		}
		wanted, expected := targets.Draw(t, "want"), map[target]int{}
		for _, w := range wanted {
			expected[w] = 1
		}
		d := diffBackends(have, wanted, nil)
		for _, a := range d.add {
			count[a]++
		}
		for _, r := range d.remove {
			count[r.target]--
		}
		maps.DeleteFunc(count, func(_ target, n int) bool { return n == 0 })
		if !maps.Equal(count, expected) || d.staying+len(d.add) != len(expected) {
			t.Fatalf("%+v gives %v, want %v", d, count, expected)
		}
	})
}

func TestAFaultOfAServedServiceIsInItsStatus(t *testing.T) {
	w := parallelWorld(t)
	w.serve("web", ann{annProtocol: "https", annSSLPorts: "80", annSSLCert: "ssl-1", "typo": "x"})
	wantFault := func(reason string) {
		t.Helper()
		for range 2 {
			writes := w.writes
			w.ctl.process(w.ctx, keyFor("web"))
			var got string
			if fault := marks.CloudFault(w.get("web")); fault != nil {
				got = fault.Reason
			}
			want(t, "the fault", got, reason)
			if w.writes > writes+1 {
				t.Fatalf("a pass wrote the Service %d times", w.writes-writes)
			}
		}
	}
	wantFault("")

	w.annotate("web", ann{annSSLPorts: "-", annSSLCert: "-"})
	wantFault(reasonRefused)
	want(t, "listeners", w.listening("web"), "HTTPS/80 uhost-1:30080 uhost-2:30080")
	w.annotate("web", ann{annProtocol: "http"})
	wantFault("")

	w.edit("web", func(svc *corev1.Service) { svc.Spec.LoadBalancerSourceRanges = []string{"192.0.2.0/24"} })
	wantFault(reasonExposed)
	w.edit("web", func(svc *corev1.Service) { svc.Spec.LoadBalancerSourceRanges = nil })
	wantFault("")

	w.annotate("web", ann{annProtocol: "https", annSSLPorts: "80", annSSLCert: "ssl-unknown"})
	w.ctl.process(w.ctx, keyFor("web"))
	if marks.CloudFault(w.get("web")) == nil {
		t.Errorf("a call has failed, and the status does not say so; the Events are %q", w.eventsWith(""))
	}
}

// No pass comes after the one that removes the finalizer, so the condition must not wait for a later write.
func TestFaultLeavesTheStatusWhenTheServiceLeavesTheCloud(t *testing.T) {
	w := parallelWorld(t)
	w.serve("web", nil)
	w.annotate("web", ann{annMethod: "fastest"})
	w.ctl.process(w.ctx, keyFor("web"))
	want(t, "there is a fault", marks.CloudFault(w.get("web")) != nil, true)

	w.edit("web", func(svc *corev1.Service) { svc.Spec.Type = corev1.ServiceTypeClusterIP })
	w.beforeWrite = func() error {
		if len(w.get("web").Finalizers) == 0 {
			return errors.New("the API server went away")
		}
		return nil
	}
	w.ctl.process(w.ctx, keyFor("web"))
	want(t, "the finalizers", len(w.get("web").Finalizers), 0)
	want(t, "the fault", marks.CloudFault(w.get("web")), nil)
}

func TestRefusedWriteOfAFaultIsAWarning(t *testing.T) {
	w := parallelWorld(t)
	w.serve("web", nil)
	w.annotate("web", ann{annMethod: "fastest"})
	w.beforeWrite = func() error { return apierrors.NewBadRequest("a webhook says no") }
	w.ctl.process(w.ctx, keyFor("web"))
	w.ctl.process(w.ctx, keyFor("web"))
	want(t, "warnings", len(w.eventsWith(reasonFailed, "a webhook says no")), 1)
}
