package migrate

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"purelb/internal/base"
	"purelb/internal/base/wake"
	"purelb/internal/kube"
	"purelb/internal/model"
	"purelb/internal/model/marks"
)

const rbac = "rbac.authorization.k8s.io/v1"

// stockNames are the names that PureLB's manifests and chart give to each kind of object.
var stockNames = map[string][]string{
	"Deployment":         {"allocator"},
	"DaemonSet":          {"lbnodeagent"},
	"ServiceAccount":     {"allocator", "lbnodeagent"},
	"Role":               {"pod-lister", "purelb:allocator:leases"},
	"RoleBinding":        {"pod-lister", "purelb:allocator:leases"},
	"ClusterRole":        {"purelb:allocator", "purelb:lbnodeagent", "purelb:k8gobgp"},
	"ClusterRoleBinding": {"purelb:allocator", "purelb:lbnodeagent", "purelb:k8gobgp"},
}

// isPureLBs needs both a stock name and a mark of PureLB, because anybody may have an "allocator".
func isPureLBs(o *object) bool {
	marked := func(labels map[string]string) bool {
		return labels["app"] == "purelb" || labels["app.kubernetes.io/name"] == "purelb" || strings.HasPrefix(labels["helm.sh/chart"], "purelb-")
	}
	template := workloadOf(o).Template
	stockImage := func(c corev1.Container) bool { return strings.Contains(c.Image, "purelb/"+o.GetName()) }
	return slices.Contains(stockNames[o.GetKind()], o.GetName()) && (strings.HasPrefix(o.GetName(), "purelb:") ||
		marked(o.GetLabels()) || marked(template.Labels) || slices.ContainsFunc(template.Spec.Containers, stockImage))
}

// isOurs recognises the DaemonSet and Deployment of our own manifests and chart.
func isOurs(o *object) bool {
	labels := workloadOf(o).Template.Labels
	return labels["app.kubernetes.io/name"] == "purelb" && slices.Contains([]string{"node", "controller"}, labels["app.kubernetes.io/component"])
}

// workload is what the specs of a Deployment and a DaemonSet have in common.
type workload struct {
	Selector *metav1.LabelSelector  `json:"selector"`
	Template corev1.PodTemplateSpec `json:"template"`
}

// workloadOf returns a Pod as a workload of one, and the zero value for other kinds.
func workloadOf(o *object) workload {
	if o.GetKind() == "Pod" {
		var w workload
		_ = runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, &w.Template)
		return w
	}
	var parsed struct {
		Spec workload `json:"spec"`
	}
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, &parsed) // What does not parse has no marks.
	return parsed.Spec
}

// envOf returns the variables of a workload's containers.
func envOf(o *object) map[string]string {
	env := map[string]string{}
	for _, c := range workloadOf(o).Template.Spec.Containers {
		for _, v := range c.Env {
			env[v.Name] = v.Value
		}
	}
	return env
}

func findWorkloads(ctx context.Context, client *kube.Client, match func(*object) bool) ([]*object, error) {
	var found []*object
	for _, kind := range []string{"Deployment", "StatefulSet", "DaemonSet"} {
		all, err := list(ctx, client, "apps/v1", kind, "")
		if err != nil {
			return nil, err
		}
		found = append(found, slices.DeleteFunc(all, func(o *object) bool { return !match(o) })...)
	}
	return found, nil
}

// findRights returns the accounts, roles and bindings of the installs in the given namespaces.
func findRights(ctx context.Context, client *kube.Client, namespaces []string) ([]*object, error) {
	var found []*object
	for _, kind := range []string{"ServiceAccount", "ClusterRole", "Role", "ClusterRoleBinding", "RoleBinding"} {
		apiVersion := rbac
		if kind == "ServiceAccount" {
			apiVersion = "v1"
		}
		for _, name := range stockNames[kind] {
			all, err := list(ctx, client, apiVersion, kind, "metadata.name="+name)
			if err != nil {
				return nil, err
			}
			found = append(found, slices.DeleteFunc(all, func(o *object) bool {
				return !isPureLBs(o) || (o.GetNamespace() != "" && !slices.Contains(namespaces, o.GetNamespace()))
			})...)
		}
	}
	return found, nil
}

func namespacesOf(objects []*object) []string {
	return slices.Compact(slices.Sorted(slices.Values(base.Map(objects, (*object).GetNamespace))))
}

func ofKind(objects []*object, kind string) []*object {
	return slices.DeleteFunc(slices.Clone(objects), func(o *object) bool { return o.GetKind() != kind })
}

// remove deletes those of the objects that are still there and still match.
func remove(ctx context.Context, client *kube.Client, objects []*object, match func(*object) bool) error {
	for _, o := range objects {
		live, err := get(ctx, apiFor(client, o), o.GetName())
		if err == nil && live != nil && match(live) {
			err = kube.IgnoreNotFound(apiFor(client, o).Delete(ctx, o.GetName(), live.GetUID()))
		}
		if err != nil {
			return fmt.Errorf("deleting %s: %w", describe(o), err)
		}
	}
	return nil
}

// pod is the part of a Pod that we read.
type pod struct {
	metav1.ObjectMeta `json:"metadata"`

	Spec struct {
		NodeName string `json:"nodeName"`
	} `json:"spec"`
	Status corev1.PodStatus `json:"status"`
}

var pods = kube.Custom[pod]("", "v1", "pods", "Pod")

// podsOf leaves out the pods whose grace period is over, which a node that is down never removes.
func podsOf(ctx context.Context, client *kube.Client, workloads []*object) ([]*pod, error) {
	var all []*pod
	for _, w := range workloads {
		selector, err := metav1.LabelSelectorAsSelector(workloadOf(w).Selector)
		if err != nil || selector.String() == "" {
			continue // A static pod has no selector.
		}
		found, err := pods.In(client, w.GetNamespace()).Labeled(selector.String()).List(ctx)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return slices.DeleteFunc(all, func(p *pod) bool {
		return p.DeletionTimestamp != nil && time.Since(p.DeletionTimestamp.Time) > 5*time.Second
	}), nil
}

// stop deletes workloads, and waits for the garbage collector and the kubelets to end their pods.
func stop(ctx context.Context, client *kube.Client, workloads []*object, match func(*object) bool) error {
	if err := remove(ctx, client, workloads, match); err != nil {
		return err
	}
	return poll(ctx, 2*time.Minute, func() (bool, error) {
		left, err := podsOf(ctx, client, workloads)
		if err != nil || len(left) == 0 {
			return true, err
		}
		return false, fmt.Errorf("pod %s has not ended: delete it, and whatever makes it again", kube.Key(left[0]))
	})
}

// restartCrashed deletes those of our pods that wait to be restarted. Ones that were installed before
// the migration have been exiting on the v1 CRDs, and kubelet may by now wait minutes between tries.
func restartCrashed(ctx context.Context, client *kube.Client) error {
	ours, err := findWorkloads(ctx, client, isOurs)
	if err != nil {
		return err
	}
	all, err := podsOf(ctx, client, ours)
	for _, p := range all {
		crashed := func(c corev1.ContainerStatus) bool { return c.RestartCount > 0 && c.State.Running == nil }
		if err == nil && slices.ContainsFunc(p.Status.ContainerStatuses, crashed) {
			err = kube.IgnoreNotFound(pods.In(client, p.Namespace).Delete(ctx, p.Name, p.UID))
		}
	}
	return err
}

// agentWatch tells which nodes run our agent.
type agentWatch struct {
	client     *kube.Client
	heartbeats map[string]marks.Heartbeat
}

// running returns the nodes that run our agent, and the subnets in which those can announce.
func (w *agentWatch) running(ctx context.Context) (nodes []string, subnets []netip.Prefix, err error) {
	leases, err := kube.Leases.In(w.client, "").Labeled("app.kubernetes.io/name=purelb").List(ctx)
	now := time.Now()
	for _, stored := range leases {
		lease, err := marks.DecodeLease(stored)
		if err != nil || lease.Plain {
			continue
		}
		heartbeat, seen := w.heartbeats[kube.Key(stored)]
		if !seen {
			heartbeat = marks.FoundHeartbeat(now, stored)
		}
		heartbeat = heartbeat.Observe(now, stored)
		w.heartbeats[kube.Key(stored)] = heartbeat
		if heartbeat.Alive(now) {
			nodes = append(nodes, lease.Node)
			for _, presence := range lease.Subnets {
				subnets = append(subnets, presence.Prefix)
			}
		}
	}
	return nodes, subnets, err
}

// settleTime lets an agent that has just started learn which node holds each address. An agent that does not know yet
// would claim an address that is gone for a moment, before the agent on the holder's node can put the address back.
const settleTime = 3 * time.Second

// awaitSuccessors waits until our agent runs beside every old one that works, and our controller has taken on
// the Services that mustServe picks, if it is given. A stopping PureLB agent
// takes its addresses with it, and only an agent that is already there can put them back at once.
func awaitSuccessors(ctx context.Context, client *kube.Client, old []*object, mustServe func(*corev1.Service) bool, limit time.Duration, out io.Writer) error {
	watch := agentWatch{client, map[string]marks.Heartbeat{}}
	var agents []*pod
	var reported string
	report := func(text string) {
		if text != reported {
			reported = text
			fmt.Fprintln(out, "    "+text)
		}
	}
	err := poll(ctx, limit, func() (done bool, err error) {
		agents, err = podsOf(ctx, client, old)
		covered, subnets, leaseErr := watch.running(ctx)
		if err != nil || leaseErr != nil {
			return true, cmp.Or(err, leaseErr)
		}
		var waiting []string
		for _, p := range agents {
			if p.working() && !slices.Contains(covered, p.Spec.NodeName) {
				waiting = append(waiting, p.Spec.NodeName)
			}
		}
		nodes := strings.Join(slices.Sorted(slices.Values(waiting)), ", ")
		const left = "so the old agents were left to keep the addresses up"
		if nodes != "" {
			report("waiting for purelb to start on " + nodes)
			return false, fmt.Errorf("purelb is not running on %s, %s; install and start it there, or give --wait 0 to stop them all the same", nodes, left)
		}
		if mustServe == nil {
			return true, nil
		}
		services, err := kube.Services.In(client, "").List(ctx)
		for _, svc := range services {
			if lack := notTakenOn(svc, subnets); lack != "" && mustServe(svc) {
				report("waiting for purelb to take on Service " + kube.Key(svc))
				return false, fmt.Errorf("purelb %s Service %s, %s; `purelb inspect %[2]s` says why, and --wait 0 stops them all the same", lack, kube.Key(svc), left)
			}
		}
		return true, err
	})
	if err == nil && slices.ContainsFunc(agents, (*pod).working) && !wake.Sleep(ctx, settleTime) {
		return ctx.Err()
	}
	return err
}

// notTakenOn says why a Service would go dark without the old agents, or returns "". MetalLB and kube-vip
// announce any address on any link, and our agents only in the subnets of the links that they use.
func notTakenOn(svc *corev1.Service, subnets []netip.Prefix) string {
	if !marks.Served(svc) {
		return "has not taken on"
	}
	for _, addr := range marks.StatusAddresses(svc) {
		held := slices.ContainsFunc(marks.Holders(svc), func(h marks.Holder) bool { return h.Addr == addr })
		covered := slices.ContainsFunc(subnets, func(subnet netip.Prefix) bool { return subnet.Contains(addr) })
		if svc.Annotations[marks.AnnotationPoolType] == model.TypeLocal && !held && !covered {
			return fmt.Sprintf("has no node in the subnet of %s, the address of", addr)
		}
	}
	return ""
}

// working is false for a pod on a node that is down, which the control plane marks as not ready.
func (p *pod) working() bool {
	notReady := func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status != corev1.ConditionTrue }
	running := func(c corev1.ContainerStatus) bool { return c.State.Running != nil }
	unready := func(c corev1.ContainerStatus) bool { return !c.Ready }
	// A sidecar that is not ready, as k8gobgp is without a session, makes the pod unready too.
	bySidecar := slices.ContainsFunc(p.Status.ContainerStatuses, unready) && slices.ContainsFunc(p.Status.ContainerStatuses, running)
	return p.Status.Phase == corev1.PodRunning && p.DeletionTimestamp == nil && (bySidecar || !slices.ContainsFunc(p.Status.Conditions, notReady))
}
