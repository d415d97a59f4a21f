package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"purelb/internal/base"
	"purelb/internal/kube"
	"purelb/internal/model/marks"
	"purelb/internal/ops/kubevip"
	"purelb/internal/ops/manifest"
	"purelb/internal/ops/validate"
)

func isKubeVIPProvider(o *object) bool {
	return o.GetKind() != "DaemonSet" && slices.ContainsFunc(workloadOf(o).Template.Spec.Containers, func(c corev1.Container) bool {
		return strings.Contains(c.Image, "kube-vip-cloud-provider")
	})
}

// isRemovableKubeVIP recognises the workloads that a switch may delete: kube-vip's cloud provider, and a DaemonSet
// that is sure to serve only Services.
func isRemovableKubeVIP(o *object) bool {
	return isKubeVIPProvider(o) || o.GetKind() == "DaemonSet" && slices.ContainsFunc(workloadOf(o).Template.Spec.Containers, func(c corev1.Container) bool {
		return kubevip.ServesServices(c) && !kubevip.MayHoldControlPlane(c)
	})
}

func isServingKubeVIP(o *object) bool {
	return slices.ContainsFunc(workloadOf(o).Template.Spec.Containers, kubevip.ServesServices)
}

// findKubeVIPAgents returns the DaemonSets and static pods of kube-vip that serve Services.
func findKubeVIPAgents(ctx context.Context, client *kube.Client) ([]*object, error) {
	sets, setsErr := list(ctx, client, "apps/v1", "DaemonSet", "")
	static, podsErr := list(ctx, client, "v1", "Pod", "metadata.namespace="+metav1.NamespaceSystem)
	static = base.Filter(static, func(o *object) bool { return o.GetAnnotations()[corev1.MirrorPodAnnotationKey] != "" })
	return base.Filter(slices.Concat(sets, static), isServingKubeVIP), errors.Join(setsErr, podsErr)
}

// howToSetServing says how to turn the serving of Services on or off in kube-vips that the switch does not delete.
// The command leaves that to the user: the restart drops the control plane's address, which kubelet may need to start the next pod.
func howToSetServing(agents []*object, on bool) string {
	steps := base.Map(agents, func(o *object) string {
		if o.GetKind() == "Pod" {
			return fmt.Sprintf("set svc_enable to %t in the manifest of the static pod %s", on, o.GetName())
		}
		return fmt.Sprintf("run `kubectl -n %s set env daemonset/%s svc_enable=%t`", o.GetNamespace(), o.GetName(), on)
	})
	return strings.Join(steps, ", and ")
}

// kubeVIPPools returns the ConfigMap that kube-vip's cloud provider reads, if it exists.
func kubeVIPPools(ctx context.Context, client *kube.Client, installed []*object) ([]*object, error) {
	var env map[string]string
	if provider := base.Find(installed, isKubeVIPProvider); provider != nil {
		env = envOf(provider)
	}
	return list(ctx, client, "v1", "ConfigMap", fields.Set{
		"metadata.namespace": cmp.Or(env["KUBEVIP_NAMESPACE"], metav1.NamespaceSystem), "metadata.name": cmp.Or(env["KUBEVIP_CONFIG_MAP"], kubevip.ConfigMapName),
	}.String())
}

// findKubeVIP returns nil if the cluster has neither kube-vip's ConfigMap nor a kube-vip that serves Services.
func findKubeVIP(ctx context.Context, client *kube.Client, options Options) (*predecessor, error) {
	installed, installedErr := findWorkloads(ctx, client, isRemovableKubeVIP)
	configMaps, poolsErr := kubeVIPPools(ctx, client, installed)
	agents, agentsErr := findKubeVIPAgents(ctx, client)
	if err := errors.Join(installedErr, poolsErr, agentsErr); err != nil {
		return nil, err
	}
	sources := manifest.FromObjects(slices.Concat(configMaps, agents)...)
	if len(sources) == 0 {
		return nil, nil
	}
	network, networkErr := options.network(ctx, client)
	services, servicesErr := kube.Services.In(client, "").List(ctx)
	if err := errors.Join(networkErr, servicesErr); err != nil {
		return nil, err
	}
	return &predecessor{
		Outcome: convertKubeVIP(sources, services, options.Namespace, network.Subnets),
		backup:  backup{From: fromKubeVIP, Installed: installed, Staying: slices.DeleteFunc(agents, isRemovableKubeVIP)},
	}, nil
}

// planReturnToKubeVIP keeps kube-vip from renumbering the Services that purelb has served meanwhile, or leaving them unanswered.
func (r *rollback) planReturnToKubeVIP(ctx context.Context) error {
	serving, err := findKubeVIPAgents(ctx, r.client)
	if err != nil {
		return err
	}
	if len(r.Staying) > 0 && len(serving) == 0 {
		return fmt.Errorf("kube-vip no longer serves Services, so nothing would: first %s", howToSetServing(r.Staying, true))
	}
	r.add("Give kube-vip.io/loadbalancerIPs to the Services that got an address from purelb", func(ctx context.Context) error {
		services, err := kube.Services.In(r.client, "").List(ctx)
		for _, svc := range services {
			labels, annotations := marks.PinForKubeVIP(svc)
			if err == nil && annotations != nil && marks.Marked(svc) && r.oldServes(svc) {
				patch := map[string]map[string]map[string]string{"metadata": {"labels": labels, "annotations": annotations}}
				_, err = kube.Services.In(r.client, svc.Namespace).Patch(ctx, svc.Name, patch)
				err = kube.IgnoreNotFound(err)
			}
		}
		return err
	})
	return nil
}

// convertKubeVIP converts kube-vip's documents, and checks the result.
func convertKubeVIP(sources []*manifest.Document, services []*corev1.Service, namespace string, subnets []netip.Prefix) manifest.Outcome {
	c := kubevip.Convert(sources, services, namespace, subnets)
	if len(c.Problems) == 0 {
		c.Problems = validate.Documents(c.Documents, validate.Options{Namespace: namespace}).Problems
	}
	return c
}
