package migrate

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"purelb/internal/base"
	"purelb/internal/kube"
)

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
func workloadOf(o *object) (w workload) {
	spec, _ := o.Object["spec"].(map[string]any)
	if o.GetKind() == "Pod" {
		spec = map[string]any{"template": o.Object}
	}
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(spec, &w) // What does not parse is not recognised as anybody's.
	return w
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
		found = append(found, base.Filter(all, match)...)
	}
	return found, nil
}

func namespacesOf(objects []*object) []string {
	return slices.Compact(slices.Sorted(slices.Values(base.Map(objects, (*object).GetNamespace))))
}

func ofKind(objects []*object, kinds ...string) []*object {
	return base.Filter(objects, func(o *object) bool { return slices.Contains(kinds, o.GetKind()) })
}

var pods = kube.Named[corev1.Pod]("", "v1", "Pod")

// podsOf leaves out the pods whose grace period is over, which a node that is down never removes.
func podsOf(ctx context.Context, client *kube.Client, workloads []*object) ([]*corev1.Pod, error) {
	var all []*corev1.Pod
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
	return slices.DeleteFunc(all, func(p *corev1.Pod) bool {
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

// restartCrashed deletes those of our pods that wait to be restarted. Pods that were installed before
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
