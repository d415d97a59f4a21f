package migrate

import (
	"context"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/kube"
	"purelb/internal/ops/convert"
	"purelb/internal/ops/kubevip"
	"purelb/internal/ops/manifest"
	"purelb/internal/ops/validate"
)

// isKubeVIPs recognises the workloads that a switch may delete: kube-vip's cloud provider, and a kube-vip
// that serves only Services. One that also holds the control plane's address must stay.
func isKubeVIPs(o *object) bool {
	env := envOf(o)
	return slices.ContainsFunc(workloadOf(o).Template.Spec.Containers, func(c corev1.Container) bool {
		return o.GetKind() == "Deployment" && strings.Contains(c.Image, "kube-vip-cloud-provider") ||
			o.GetKind() == "DaemonSet" && kubevip.IsContainer(c) && kubevip.IsOn(env["svc_enable"]) && !kubevip.IsOn(env["cp_enable"])
	})
}

// surveyKubeVIP returns nil if the cluster has neither kube-vip's ConfigMap nor a kube-vip that serves Services.
func surveyKubeVIP(ctx context.Context, client *kube.Client, options Options) (*predecessor, error) {
	configMaps, err := list(ctx, client, "v1", "ConfigMap", "metadata.name="+kubevip.ConfigMapName)
	if err != nil {
		return nil, err
	}
	agents, err := findWorkloads(ctx, client, func(o *object) bool { return kubevip.IsOn(envOf(o)["svc_enable"]) })
	if err != nil {
		return nil, err
	}
	var sources []*manifest.Document
	for _, o := range slices.Concat(configMaps, agents) {
		d, err := manifest.FromValue(o)
		if err != nil {
			return nil, err
		}
		sources = append(sources, d)
	}
	sources = slices.DeleteFunc(sources, func(d *manifest.Document) bool { return !kubevip.IsConfiguration(d) })
	if len(sources) == 0 {
		return nil, nil
	}
	network, networkErr := options.network(ctx, client)
	services, servicesErr := kube.Services.In(client, "").List(ctx)
	installed, installedErr := findWorkloads(ctx, client, isKubeVIPs)
	if err := errors.Join(networkErr, servicesErr, installedErr); err != nil {
		return nil, err
	}
	p := &predecessor{backup: backup{From: fromKubeVIP, Installed: installed}}
	p.addKubeVIP(sources, services, options.Namespace, network)
	return p, nil
}

// addKubeVIP adds the objects that kube-vip's documents convert to, and checks them beside the others.
func (c *Conversion) addKubeVIP(sources []*manifest.Document, services []*corev1.Service, namespace string, network *convert.Network) {
	converted := kubevip.Convert(sources, services, namespace, network.Subnets)
	c.Documents, c.Problems, c.Notes = append(c.Documents, converted.Documents...), append(c.Problems, converted.Problems...), append(c.Notes, converted.Notes...)
	if len(c.Problems) == 0 {
		c.Problems = validate.Documents(c.Documents, validate.Options{Namespace: namespace}).Problems
	}
}
