package ucloud

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"purelb/test/ulbsim"
)

// failWhen gives a fault to each call of an action that has this value in some parameter.
func (w *world) failWhen(action, value string, fault ulbsim.Fault) {
	w.sim.Inject(func(c ulbsim.Call) ulbsim.Fault {
		for name := range c.Params {
			if c.Action == action && c.Params.Get(name) == value {
				return fault
			}
		}
		return ulbsim.Fault{}
	})
}

func TestBadTargetKeepsNoOtherOutWhateverTheCode(t *testing.T) {
	w := parallelWorld(t)
	w.failWhen("AddTargets", "uhost-1", ulbsim.Fault{Code: 230})
	w.create("web", asALB, 80, 81)
	want(t, "code", codeOf(w.pass("web")), 230)
	want(t, "listeners", w.listening("web"), "HTTP/80 uhost-2:30080; HTTP/81 uhost-2:30081")
}

func TestFaultOfTheWholeAPIEndsTheAdding(t *testing.T) {
	t.Parallel()
	for _, code := range []int{150, 299} {
		w := newWorld(t)
		w.failAlways("AddTargets", ulbsim.Fault{Code: code})
		w.create("web", asALB, 80, 81)
		want(t, "code", codeOf(w.pass("web")), code)
		want(t, "calls", len(w.calls("AddTargets")), 1)
	}
}

func TestShortBatchIsNotResentAndStarvesNoOtherPort(t *testing.T) {
	w := parallelWorld(t)
	w.failWhen("AddTargets", "30080", ulbsim.Fault{Body: `{"RetCode":0}`})
	w.create("web", asALB, 81, 80, 82)
	want(t, "the pass fails", w.pass("web") != nil, true)
	w.wantEvent(reasonFailed, "0 of 2 targets")
	want(t, "calls", len(w.calls("AddTargets")), 3)
	want(t, "listeners", w.listening("web"), "HTTP/80; HTTP/81 uhost-1:30081 uhost-2:30081; HTTP/82 uhost-1:30082 uhost-2:30082")
}

func TestBackendInAUsersRuleKeepsNoOtherIn(t *testing.T) {
	t.Parallel()
	for _, annotations := range []ann{asULB7, asALB} {
		w := newWorld(t)
		w.addNodes(1)
		w.serve("web", annotations)
		w.sim.Console(func(c *ulbsim.Cloud) {
			backends := c.Balancers[0].Listeners[0].Backends
			for i := range backends {
				backends[i].InRule = backends[i].Resource == "uhost-1"
			}
		})
		w.editNode(1, notReady)
		w.editNode(2, notReady)
		want(t, "code", codeOf(w.pass("web")), 4110)
		w.wantEvent(reasonFailed, "remove uhost-1 from port 80")
		want(t, "listeners", w.listening("web"), "HTTP/80 uhost-1:30080 uhost-3:30080")
	}
}

func TestBackendThatCannotMoveHoldsUpNoOther(t *testing.T) {
	w := parallelWorld(t)
	w.serve("web", asULB7)
	w.addNodes(1)
	w.edit("web", func(svc *corev1.Service) { svc.Spec.Ports[0].NodePort = 31000 })
	w.failOnce("UpdateBackendAttribute", ulbsim.Fault{Code: 4110})
	want(t, "code", codeOf(w.pass("web")), 4110)
	want(t, "listeners", w.listening("web"), "HTTP/80 uhost-1:30080 uhost-2:31000 uhost-3:31000")
}

func TestHostThatTakesOverAnAddressIsAddedWithoutWaitingForAResync(t *testing.T) {
	t.Parallel()
	for _, annotations := range []ann{asULB7, asALB} {
		w := newWorld(t)
		w.editNode(2, notReady)
		w.serve("web", annotations)
		w.sim.Console(func(c *ulbsim.Cloud) { c.Hosts[0].ID = "uhost-new" })
		w.editNode(1, func(n *corev1.Node) { n.Labels[hostLabels[0]] = "uhost-new" })
		w.settle("web")
		want(t, "listeners", w.listening("web"), "HTTP/80 uhost-new:30080")
	}
}

func TestBackendThatDoesNotShowYetIsNoFailure(t *testing.T) {
	t.Parallel()
	for _, annotations := range []ann{asULB7, asALB} {
		w := newWorld(t)
		w.serve("web", annotations)
		w.advance(time.Hour)
		w.sim.Console(func(c *ulbsim.Cloud) { c.Lag = time.Minute })
		w.addNodes(2)
		w.sync("web")
		w.sync("web")
		want(t, "backends", strings.Count(w.listening("web"), "uhost-"), 4)
	}
}

func TestRemovingWhatIsGoneIsNoFailure(t *testing.T) {
	w := parallelWorld(t)
	w.serve("web", nil, 80, 81)
	w.sim.Inject(func(c ulbsim.Call) ulbsim.Fault {
		return ulbsim.Fault{Code: map[string]int{"ReleaseBackend": 4148, "DeleteVServer": 4143}[c.Action]}
	})
	w.editNode(1, notReady)
	w.edit("web", func(svc *corev1.Service) { setPorts(svc, 80) })
	w.sim.TakeCalls()
	w.sync("web")
	want(t, "writes", w.cloudWrites(), []string{"DeleteVServer", "ReleaseBackend"})
}

func TestTypoLeavesTheLastGoodChoiceOfBackendsInForce(t *testing.T) {
	w := parallelWorld(t)
	w.addNodes(1)
	w.editNode(1, func(n *corev1.Node) { n.Spec.Unschedulable = true })
	w.setPods("pods", 1)
	w.serve("pods", ann{annListenType: "application", annDirect: "true"})
	w.serve("nodes", ann{annRemoveCordoned: "true"})
	w.annotate("pods", ann{annDirect: "ture"})
	w.annotate("nodes", ann{annRemoveCordoned: "ture"})
	w.restart()

	w.refused("pods", annDirect)
	want(t, "the pods", w.listening("pods"), "HTTP/80 172.16.0.1:8080")
	w.setPods("pods")
	w.refused("pods", annDirect)
	w.setPods("pods", 2)
	w.refused("pods", annDirect)
	want(t, "after a time without pods", w.listening("pods"), "HTTP/80 172.16.0.2:8080")
	w.editNode(2, notReady)
	w.refused("nodes", annRemoveCordoned)
	want(t, "the nodes", w.listening("nodes"), "TCP/80 uhost-3:80")

	w.annotate("pods", ann{annDirect: "false"})
	w.sync("pods")
	w.annotate("pods", ann{annDirect: "flase"})
	w.refused("pods", "flase")
	want(t, "after it was turned off", w.listening("pods"), "HTTP/80 uhost-1:30080 uhost-3:30080")
}
