package ucloud

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	corev1 "k8s.io/api/core/v1"

	"purelb/internal/model/marks"
	"purelb/test/ulbsim"
)

// pluginService makes a Service on port 80, and its load balancer, as UK8S's plugin leaves them.
func (w *world) pluginService(name string, annotations ann) (id string) {
	w.create(name, annotations)
	uid, address := string(w.get(name).UID), ""
	w.sim.Console(func(c *ulbsim.Cloud) {
		if annotations[annListenType] == "application" {
			id = c.AddBalancer(ulbsim.Balancer{Kind: ulbsim.ALB, Name: name + ".default.svc." + ulbsim.ClusterID, Remark: "UID-" + uid, ChargeType: "Month"}).ID
			address = c.AddEIP(ulbsim.EIP{Name: "EIP", BoundTo: id, PayMode: "Bandwidth", Bandwidth: 20}).IP
			return
		}
		id = c.AddBalancer(ulbsim.Balancer{
			Kind: ulbsim.ULB4, Name: name + ".default.svc." + ulbsim.ClusterID, Remark: "UID-" + uid,
			Listeners: []*ulbsim.Listener{{
				Name: "TCP-80-" + uid, Protocol: "TCP", Port: 80, Method: "Roundrobin", Persistence: "None", Monitor: "Port",
				Backends: []ulbsim.Backend{
					{ID: "b1", Type: "UHost", Resource: "uhost-1", IP: "10.0.0.1", Port: 80},
					{ID: "b2", Type: "UHost", Resource: "uhost-2", IP: "10.0.0.2", Port: 80},
				},
			}},
		}).ID
		address = c.AddEIP(ulbsim.EIP{Name: "EIP", BoundTo: id, PayMode: "Bandwidth", Bandwidth: 20}).IP
	})
	w.edit(name, func(svc *corev1.Service) {
		svc.Finalizers = []string{finalizer}
		svc.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: address}}
	})
	return id
}

func TestPluginBalancersAreAdoptedInPlace(t *testing.T) {
	w := parallelWorld(t)
	w.pluginService("by-remark", nil)
	w.annotate("by-id", ann{annProvisioned: w.pluginService("by-id", nil)})
	w.pluginService("deleted-meanwhile", nil)
	w.remove("deleted-meanwhile")
	before := w.inventory()
	for _, name := range []string{"by-remark", "by-id"} {
		address := w.address(name)
		w.sync(name)
		want(t, "the cloud", w.inventory(), before)
		want(t, "address", w.address(name), address)
		w.wantQuiet(name)
	}
	w.remove("by-remark")
	w.remove("by-id")
	w.wantCounts(0, 0)
}

func TestPluginNLBKeepsItsAddress(t *testing.T) {
	w := parallelWorld(t)
	w.create("web", ann{annListenType: "network", annProvisioned: "nlb-1"})
	w.edit("web", func(svc *corev1.Service) {
		svc.Finalizers, svc.Status.LoadBalancer.Ingress = []string{finalizer}, []corev1.LoadBalancerIngress{{IP: "192.0.2.1"}}
	})
	for range 2 {
		w.refused("web", "NLB is not supported")
		w.advance(time.Hour)
	}
	want(t, "writes to the Service", w.writes, 0)
	w.remove("web")
	w.wantEvent(reasonKept, "NLB")
}

func TestSwappedEIPOnAPluginBalancerIsTheUsers(t *testing.T) {
	w := parallelWorld(t)
	w.annotate("web", ann{annID: w.pluginService("web", nil)})
	w.sync("web")
	w.remove("web")
	w.wantCounts(0, 1)
}

func TestCopiedManifestGetsItsOwnBalancer(t *testing.T) {
	w := parallelWorld(t)
	w.serve("web", nil)
	before := w.inventory()
	w.create("copy", nil)
	original := w.get("web")
	w.edit("copy", func(svc *corev1.Service) { svc.Annotations = original.Annotations })
	w.sync("copy")
	w.wantCounts(2, 2)
	w.remove("copy")
	want(t, "the cloud", w.inventory(), before)
}

func TestNameAloneNeverMatches(t *testing.T) {
	w := parallelWorld(t)
	w.sim.Console(func(c *ulbsim.Cloud) {
		c.AddBalancer(ulbsim.Balancer{Kind: ulbsim.ULB4, Name: "web.default.svc." + ulbsim.ClusterID})
	})
	w.serve("web", nil)
	w.wantCounts(2, 1)
}

func TestUsersEIPIsPublishedAndSpared(t *testing.T) {
	t.Parallel()
	for _, annotations := range []ann{nil, asALB} {
		for _, loseRecord := range []bool{false, true} {
			w := newWorld(t)
			w.serve("web", annotations)
			ours := w.address("web")
			var theirs ulbsim.EIP
			w.sim.Console(func(c *ulbsim.Cloud) { theirs = *c.AddEIP(ulbsim.EIP{BoundTo: c.Balancers[0].ID, Bandwidth: 7}) })
			w.sync("web")
			want(t, "addresses", w.address("web"), ours+","+theirs.IP)

			w.sim.Console(func(c *ulbsim.Cloud) { c.EIPs[0].BoundTo = "" })
			w.annotate("web", ann{annEIPBandwidth: "3"})
			w.sync("web")
			want(t, "address after the swap", w.address("web"), theirs.IP)
			w.wantEvent(reasonIgnored, annEIPBandwidth, "is yours")

			if loseRecord {
				w.edit("web", func(svc *corev1.Service) { svc.Annotations = nil })
			}
			w.remove("web")
			theirs.BoundTo = ""
			want(t, "the cloud", w.inventory(), inventory{eips: []ulbsim.EIP{theirs}})
		}
	}
}

func TestEIPThatTheUserMovedIsGivenUp(t *testing.T) {
	w := parallelWorld(t)
	w.serve("web", nil)
	w.sim.Console(func(c *ulbsim.Cloud) { c.EIPs[0].BoundTo = "uhost-1" })
	w.remove("web")
	w.wantCounts(0, 1)
	want(t, "remark", w.inventory().eips[0].Remark, "kept-from-web.default")
	w.wantEvent(reasonKept, "bound to uhost-1")
}

func TestBalancerDeletedInTheConsoleComesBackAtTheSameAddress(t *testing.T) {
	w := parallelWorld(t)
	w.serve("web", nil)
	address := w.address("web")
	w.sim.Console(func(c *ulbsim.Cloud) { c.DeleteBalancer(c.Balancers[0].ID) })
	for range 3 {
		want(t, "the pass waits", is[waiting](w.pass("web")), true)
		w.advance(time.Minute)
	}
	w.sync("web")
	w.wantCounts(1, 1)
	want(t, "address", w.address("web"), address)
	w.wantEvent(reasonLost)
}

func TestForeignListenerSavesOurBalancer(t *testing.T) {
	w := parallelWorld(t)
	w.serve("web", nil)
	w.sim.Console(func(c *ulbsim.Cloud) {
		c.Balancers[0].Listeners = append(c.Balancers[0].Listeners, &ulbsim.Listener{ID: "theirs", Name: "ssh", Protocol: "TCP", Port: 22})
	})
	w.wantQuiet("web")
	w.remove("web")
	inv := w.inventory()
	want(t, "listeners", len(inv.balancers[0].Listeners), 1)
	want(t, "the EIP is on", inv.eips[0].BoundTo, inv.balancers[0].ID)
	w.wantEvent(reasonKept, "not this Service's")
}

func setType(kind corev1.ServiceType) func(*corev1.Service) {
	return func(svc *corev1.Service) { svc.Spec.Type = kind }
}

func TestChangeOfTypeKeepsTheAddress(t *testing.T) {
	w := parallelWorld(t)
	w.serve("web", nil)
	address, id := w.address("web"), w.balancer("web").ID
	leave := func() {
		w.edit("web", setType(corev1.ServiceTypeNodePort))
		w.sync("web")
		want(t, "finalizers", len(w.get("web").Finalizers), 0)
		want(t, "listeners", len(w.inventory().balancers[0].Listeners), 0)
		w.wantQuiet("web")
	}
	leave()
	w.edit("web", setType(corev1.ServiceTypeLoadBalancer))
	w.sync("web")
	want(t, "on return", w.holding("web"), holding{kind: marks.ULB4, lb: id, eip: w.inventory().eips[0].ID, origin: marks.OriginMade})
	want(t, "address on return", w.address("web"), address)
	w.wantQuiet("web")

	leave()
	w.remove("web")
	w.serve("heir", ann{annID: id})
	want(t, "the heir's address", w.address("heir"), address)
	w.remove("heir")
	w.sim.Console(func(c *ulbsim.Cloud) { c.DeleteBalancer(id) })
	w.advance(time.Hour)
	_, err := w.ctl.sweep(w.ctx)
	want(t, "the sweep's error", err, nil)
	w.wantCounts(0, 1)
}

func TestChangeOfIDMovesTheService(t *testing.T) {
	w := parallelWorld(t)
	a, b := w.userBalancer(ulbsim.ULB4, false), w.userBalancer(ulbsim.ULB7, true)
	theirs := w.inventory()
	w.serve("web", nil)
	address := w.address("web")

	w.annotate("web", ann{annID: "ulb-typo"})
	w.editNode(2, notReady)
	w.refused("web", "ulb-typo", "no such load balancer")
	want(t, "address after a typo", w.address("web"), address)
	want(t, "listeners after a typo", w.listening("web"), "TCP/80 uhost-1:80")

	w.annotate("web", ann{annID: a})
	w.sync("web")
	w.wantCounts(2, 1)
	want(t, "address on the first", w.address("web"), theirs.eips[0].IP)
	want(t, annProvisioned, w.get("web").Annotations[annotationPrefix+annProvisioned], "")

	w.annotate("web", ann{annID: b})
	w.sync("web")
	want(t, "the first, afterwards", w.inventory().balancers[0], theirs.balancers[0])
	want(t, "address on the second", w.address("web"), theirs.balancers[1].PrivateIP)
	want(t, "listeners on the second", w.listening("web"), "TCP/80 uhost-1:30080")

	w.annotate("web", ann{annID: "-"})
	w.sync("web")
	w.wantCounts(3, 2)
	w.remove("web")
	want(t, "the cloud", w.inventory(), theirs)
}

func TestNamedBalancerThatDoesNotFitIsRefused(t *testing.T) {
	w := parallelWorld(t)
	ulb4, alb, bare := w.userBalancer(ulbsim.ULB4, false), w.userBalancer(ulbsim.ALB, false), w.userBalancer(ulbsim.ALB, true)
	var far, others string
	w.sim.Console(func(c *ulbsim.Cloud) {
		far = c.AddBalancer(ulbsim.Balancer{Kind: ulbsim.ULB4, VPC: "uvnet-far"}).ID
		others = c.AddBalancer(ulbsim.Balancer{Kind: ulbsim.ULB4, Name: "web.default.svc.uk8s-other"}).ID
	})
	before := w.inventory()
	for words, annotations := range map[string]ann{
		"is of kind ULB4":   {annID: ulb4, annListenType: "requestproxy"},
		"only TCP and UDP":  {annID: ulb4, annProtocol: "http"},
		ulb4 + " is outer":  {annID: ulb4, annType: "inner"},
		alb + " is outer":   {annID: alb, annType: "inner"},
		"has no EIP":        {annID: bare},
		"is in uvnet-far":   {annID: far},
		"a controller made": {annID: others},
	} {
		w.create("web", annotations)
		w.refused("web", words)
		w.remove("web")
	}
	want(t, "the cloud", w.inventory(), before)
}

func TestSweep(t *testing.T) {
	w := parallelWorld(t)
	for _, name := range []string{"web", "forced"} {
		w.serve(name, nil)
	}
	gone := marksFor(w.get("forced"), ulbsim.ClusterID)
	w.edit("forced", func(svc *corev1.Service) { svc.Finalizers = nil })
	w.delete("forced")
	w.sim.Console(func(c *ulbsim.Cloud) {
		c.AddEIP(ulbsim.EIP{Name: "forced.default.svc.uk8s-other", Remark: gone.remark})
		c.AddEIP(ulbsim.EIP{Name: gone.name})
	})
	stays := w.inventory()
	live := marksFor(w.get("web"), ulbsim.ClusterID)
	w.sim.Console(func(c *ulbsim.Cloud) {
		c.AddEIP(ulbsim.EIP{Name: gone.name, Remark: gone.remark, Created: w.now()})
		c.AddEIP(ulbsim.EIP{Name: live.name, Remark: live.remark})
		c.AddBalancer(ulbsim.Balancer{Kind: ulbsim.ULB4, Name: live.name, Remark: live.remark})
	})

	w.run()
	w.eventually("the twins to go", func() bool { return len(w.eventsWith("duplicate")) == 2 })
	w.wantCounts(2, 5) // The orphan is too young.
	want(t, "orphaned load balancers", testutil.ToFloat64(w.ctl.orphans), 1)
	w.advance(orphanAge)
	_, err := w.ctl.sweep(w.ctx)
	want(t, "the sweep's error", err, nil)
	want(t, "the cloud", w.inventory(), stays)
}

func TestOtherServicesAreLeftAlone(t *testing.T) {
	w := parallelWorld(t)
	for name, change := range map[string]func(*corev1.Service){
		"pooled":   func(svc *corev1.Service) { svc.Annotations[poolAnnotation] = "default" },
		"classed":  func(svc *corev1.Service) { svc.Spec.LoadBalancerClass = new("example.com/other") },
		"nodeport": setType(corev1.ServiceTypeNodePort),
	} {
		w.create(name, nil)
		w.edit(name, change)
		w.edit(name, func(svc *corev1.Service) { svc.Finalizers = []string{finalizer} })
		w.sync(name)
		_, described := marks.ReadCloudBinding(w.get(name))
		want(t, name+" is described", described, false)
	}
	want(t, "calls and writes", len(w.sim.TakeCalls())+w.writes, 0)
}

func TestRecordThatCannotBeTrusted(t *testing.T) {
	w := parallelWorld(t)
	w.serve("other", nil)
	other := w.inventory()
	w.serve("web", nil)
	good, before := w.get("web").Annotations[recordAnnotation], w.inventory()
	set := func(text string) {
		w.edit("web", func(svc *corev1.Service) { svc.Annotations[recordAnnotation] = text })
	}
	set(strings.Replace(good, `"version":1`, `"version":2`, 1))
	w.refused("web", "version 2")
	set(strings.Replace(good, ulbsim.Project, "org-old", 1))
	w.refused("web", "org-old")
	set("{damaged")
	w.sync("web")
	want(t, "the cloud", w.inventory(), before)

	set(strings.NewReplacer(before.balancers[1].ID, other.balancers[0].ID, before.eips[1].ID, other.eips[0].ID).Replace(good))
	w.remove("web")
	want(t, "the other Service's load balancer", w.inventory().balancers[0], other.balancers[0])
	want(t, "the other Service's EIP", w.inventory().eips[0], other.eips[0])
}

func TestNodesAreMappedToHosts(t *testing.T) {
	w := parallelWorld(t)
	w.addNodes(4)
	w.sim.Console(func(c *ulbsim.Cloud) { c.PageLimit, c.Hosts[2].ID = 2, "uphost-3" })
	w.editNode(1, func(n *corev1.Node) { n.Labels = ann{"UhostID": "uhost-1"} })
	w.editNode(2, func(n *corev1.Node) { n.Labels, n.Spec.ProviderID = nil, "UCloud://cn-bj2-02//uhost-2" })
	w.editNode(3, func(n *corev1.Node) { n.Labels = ann{"UHostID": "uphost-3"} })
	w.editNode(4, func(n *corev1.Node) { n.Labels, n.Spec.ProviderID = nil, "UCloud://cn-bj2-02//uk8s-abc-n-xyz" })
	w.editNode(5, func(n *corev1.Node) { n.Labels, n.Status.Addresses[0].Address = nil, "10.0.9.9" })
	w.editNode(6, func(n *corev1.Node) { n.Labels[hostLabels[0]] = "uhost-wrong" })
	for name, port := range map[string]int{"ulb": 80, "alb": 30080} {
		w.create(name, map[string]ann{"alb": asALB}[name])
		want(t, "code", codeOf(w.pass(name)), 4210)
		w.wantEvent(reasonNoHost, name, "node-5")
		w.wantEvent(reasonFailed, name, "uhost-wrong")
		_, backends, _ := strings.Cut(w.listening(name), " ")
		want(t, "backends", backends, fmt.Sprintf("uhost-1:%[1]d uhost-2:%[1]d uhost-4:%[1]d uphost-3:%[1]d", port))
	}
	want(t, "pages of hosts, read once", len(w.calls("DescribeUHostInstance")), 3)

	before := w.listening("ulb")
	w.advance(time.Hour)
	w.editNode(6, notReady)
	w.failAlways("DescribeUHostInstance", ulbsim.Fault{Code: 150})
	want(t, "code", codeOf(w.pass("ulb")), 150)
	want(t, "backends after a failed lookup", w.listening("ulb"), before)
}

func TestALBSendsToPods(t *testing.T) {
	w := parallelWorld(t)
	w.setPods("web", 1, 2)
	w.serve("web", asALB)
	w.annotate("web", ann{annDirect: "true"})
	w.edit("web", func(svc *corev1.Service) { svc.Spec.Ports[0].NodePort = 0 })
	w.sync("web")
	want(t, "listeners", w.listening("web"), "HTTP/80 172.16.0.1:8080 172.16.0.2:8080")
	w.wantQuiet("web")

	pods := w.slices["default/web"][0].Endpoints
	pods[0].Conditions.Ready, pods[0].Conditions.Serving = new(false), new(true)
	w.sync("web")
	want(t, "with one terminating", w.listening("web"), "HTTP/80 172.16.0.2:8080")
	pods[1].Conditions.Ready = new(false)
	w.sync("web")
	want(t, "with none ready", w.listening("web"), "HTTP/80 172.16.0.1:8080")
}

func TestBackendsAreReplacedWithoutAGap(t *testing.T) {
	w := parallelWorld(t)
	w.serve("ulb", asULB7)
	w.serve("alb", asALB)
	for name, writes := range map[string][]string{"ulb": {"UpdateBackendAttribute", "UpdateBackendAttribute"}, "alb": {"AddTargets", "RemoveTargets"}} {
		w.sim.TakeCalls()
		w.edit(name, func(svc *corev1.Service) { svc.Spec.Ports[0].NodePort = 31000 })
		w.sync(name)
		want(t, "writes", w.cloudWrites(), writes)
		want(t, "listeners", w.listening(name), "HTTP/80 uhost-1:31000 uhost-2:31000")
	}

	w.addNodes(48)
	w.sync("ulb")
	w.addNodes(1)
	w.editNode(1, notReady)
	w.sim.TakeCalls()
	w.sync("ulb")
	want(t, "writes with a full quota", w.cloudWrites(), []string{"ReleaseBackend", "AllocateBackend"})
}
