package metallb

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	mlb "purelb/crds/metallbv1beta1"
	"purelb/internal/base"
	"purelb/internal/kube"
)

// A Leftover is a part of a MetalLB install that gets in our way.
type Leftover struct {
	// Problem says what was found and what harm it does. Its Fix is the command that removes it.
	base.Problem
	// Running is set for MetalLB's programs, as opposed to their webhooks.
	Running bool
}

// installLabels select the workloads of MetalLB's plain manifests and of its charts.
var installLabels = []string{"app=metallb", "app.kubernetes.io/name=metallb"}

// runsNothing reports whether the workload exists but has been made to run nothing.
func runsNothing(w *kube.Workload, kind string) bool {
	switch kind {
	case "Deployment":
		return w.ScaledToZero()
	case "DaemonSet":
		return w.Status.ObservedGeneration > 0 && w.Status.DesiredNumberScheduled == 0
	}
	return w.Status.Phase == "Succeeded" || w.Status.Phase == "Failed"
}

// Detect looks for a MetalLB that still runs, and for webhooks that it left behind. It only reads.
// With an error, such as a refused list, it still returns what it could see.
func Detect(ctx context.Context, client *kube.Client) ([]Leftover, error) {
	controllers, controllersErr := findRunning(ctx, client, "apps", "Deployment")
	speakers, speakersErr := findRunning(ctx, client, "apps", "DaemonSet")
	found := slices.Concat(controllers, speakers)
	var podsErr error
	if len(found) == 0 {
		controllers, podsErr = findRunning(ctx, client, "", "Pod")
		found = controllers
	}
	orphaned := len(controllers) == 0 && controllersErr == nil
	harm := "will refuse every edit of a MetalLB object once MetalLB's controller is gone"
	var conversions []string
	var conversionsErr error
	if orphaned {
		harm = "is orphaned: MetalLB's controller is gone, so every edit of a MetalLB object fails"
		conversions, conversionsErr = ConvertedCRDs(ctx, client)
	}
	webhooks, webhooksErr := Webhooks(ctx, client)
	for _, name := range webhooks {
		found = append(found, Leftover{Problem: base.Problemf("kubectl delete validatingwebhookconfiguration "+name, "MetalLB's webhook, %s %s, %s", WebhookKind, name, harm)})
	}
	for _, name := range conversions {
		fix := "kubectl patch crd " + name + ` --type=merge -p '{"spec":{"conversion":{"strategy":"None","webhook":null}}}'`
		found = append(found, Leftover{Problem: base.Problemf(fix, "the CRD %s still converts through MetalLB's webhook, so its older API version fails", name)})
	}
	return found, errors.Join(controllersErr, speakersErr, podsErr, webhooksErr, conversionsErr)
}

func findRunning(ctx context.Context, client *kube.Client, group, kind string) ([]Leftover, error) {
	var found []Leftover
	for _, selector := range installLabels {
		all, err := kube.Named[kube.Workload](group, "v1", kind).In(client, "").Labeled(selector).List(ctx)
		if err != nil {
			return found, err
		}
		for _, w := range all {
			fix := fmt.Sprintf("kubectl -n %s delete %s %s (keep MetalLB's CRDs and namespace: the pools go with them)", w.Namespace, strings.ToLower(kind), w.Name)
			l := Leftover{base.Problemf(fix, "MetalLB is still running as %s %s, and will fight purelb over Services and their addresses", kind, kube.Key(w)), true}
			if !runsNothing(w, kind) && !slices.Contains(found, l) {
				found = append(found, l)
			}
		}
	}
	return found, nil
}

type webhookConfiguration struct {
	metav1.ObjectMeta `json:"metadata"`

	Webhooks []struct {
		Rules []struct {
			APIGroups []string `json:"apiGroups"`
		} `json:"rules"`
	} `json:"webhooks"`
}

// belongsToMetalLB tells MetalLB's own webhook from a policy engine's, which has rules for other groups too.
func (c *webhookConfiguration) belongsToMetalLB() bool {
	var groups []string
	for _, hook := range c.Webhooks {
		for _, rule := range hook.Rules {
			groups = append(groups, rule.APIGroups...)
		}
	}
	return c.Name == "metallb-webhook-configuration" || slices.Equal(slices.Compact(groups), []string{mlb.Group})
}

// WebhookKind is the kind of the objects that Webhooks names.
const WebhookKind = "ValidatingWebhookConfiguration"

// Webhooks names MetalLB's validating webhooks.
func Webhooks(ctx context.Context, client *kube.Client) (names []string, err error) {
	all, err := kube.Custom[webhookConfiguration]("admissionregistration.k8s.io", "v1", "validatingwebhookconfigurations", WebhookKind).In(client, "").List(ctx)
	for _, c := range all {
		if c.belongsToMetalLB() {
			names = append(names, c.Name)
		}
	}
	return names, err
}

// MultiVersionCRDs are those of MetalLB's CRDs that have more than one version.
var MultiVersionCRDs = []string{"bgppeers." + mlb.Group, "addresspools." + mlb.Group}

// ConvertedCRDs names the CRDs that convert between their versions through MetalLB's webhook.
func ConvertedCRDs(ctx context.Context, client *kube.Client) (names []string, err error) {
	for _, name := range MultiVersionCRDs {
		crd, err := kube.CRDs.In(client, "").Get(ctx, name)
		if kube.IgnoreNotFound(err) != nil {
			return names, err
		}
		if err == nil && crd.Spec.Conversion.Strategy == "Webhook" {
			names = append(names, name)
		}
	}
	return names, nil
}
