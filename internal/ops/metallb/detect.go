package metallb

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	mlb "purelb/crds/metallbv1beta1"
	"purelb/internal/kube"
)

// A Leftover is a part of a MetalLB install that gets in our way.
type Leftover struct {
	// Message says what was found and what harm it does. Fix is the command that removes it.
	Message, Fix string
	// Running is set for MetalLB's programs, as opposed to their webhooks.
	Running bool
}

// installLabels select the workloads of MetalLB's plain manifests and of its charts.
var installLabels = []string{"app=metallb", "app.kubernetes.io/name=metallb"}

// workload is a Deployment, a DaemonSet or a Pod.
type workload struct {
	metav1.ObjectMeta `json:"metadata"`

	Spec struct {
		Replicas *int32 `json:"replicas"`
	} `json:"spec"`
	Status struct {
		Phase                  corev1.PodPhase `json:"phase"`
		ObservedGeneration     int64           `json:"observedGeneration"`
		DesiredNumberScheduled int32           `json:"desiredNumberScheduled"`
	} `json:"status"`
}

// parked reports whether the workload exists but has been made to run nothing.
func (w *workload) parked(kind string) bool {
	switch kind {
	case "Deployment":
		return w.Spec.Replicas != nil && *w.Spec.Replicas == 0
	case "DaemonSet":
		return w.Status.ObservedGeneration > 0 && w.Status.DesiredNumberScheduled == 0
	}
	return w.Status.Phase == corev1.PodSucceeded || w.Status.Phase == corev1.PodFailed
}

// Detect looks for a MetalLB that still runs, and for webhooks that it left behind. It only reads.
// With an error, such as a refused list, it still returns what it could see.
func Detect(ctx context.Context, client *kube.Client) ([]Leftover, error) {
	controllers, controllersErr := running(ctx, client, "apps", "Deployment")
	speakers, speakersErr := running(ctx, client, "apps", "DaemonSet")
	found := slices.Concat(controllers, speakers)
	var podsErr error
	if len(found) == 0 {
		controllers, podsErr = running(ctx, client, "", "Pod")
		found = controllers
	}
	orphaned := len(controllers) == 0 && controllersErr == nil
	webhooks, webhooksErr := validatingWebhooks(ctx, client, orphaned)
	var conversions []Leftover
	var conversionsErr error
	if orphaned {
		conversions, conversionsErr = conversionWebhooks(ctx, client)
	}
	return slices.Concat(found, webhooks, conversions), errors.Join(controllersErr, speakersErr, podsErr, webhooksErr, conversionsErr)
}

func running(ctx context.Context, client *kube.Client, group, kind string) ([]Leftover, error) {
	var found []Leftover
	for _, selector := range installLabels {
		all, err := kube.Custom[workload](group, "v1", strings.ToLower(kind)+"s", kind).In(client, "").Labeled(selector).List(ctx)
		if err != nil {
			return found, err
		}
		for _, w := range all {
			l := Leftover{
				Message: fmt.Sprintf("MetalLB is still running as %s %s, and will fight purelb over Services and their addresses", kind, kube.Key(w)),
				Fix:     fmt.Sprintf("kubectl -n %s delete %s %s (keep MetalLB's CRDs and namespace: the pools go with them)", w.Namespace, strings.ToLower(kind), w.Name),
				Running: true,
			}
			if !w.parked(kind) && !slices.Contains(found, l) {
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

// isMetalLBs tells MetalLB's own webhook from a policy engine's, which has rules for other groups too.
func (c *webhookConfiguration) isMetalLBs() bool {
	var groups []string
	for _, hook := range c.Webhooks {
		for _, rule := range hook.Rules {
			groups = append(groups, rule.APIGroups...)
		}
	}
	return c.Name == "metallb-webhook-configuration" || slices.Equal(slices.Compact(groups), []string{mlb.Group})
}

func validatingWebhooks(ctx context.Context, client *kube.Client, orphaned bool) ([]Leftover, error) {
	const kind = "ValidatingWebhookConfiguration"
	all, err := kube.Custom[webhookConfiguration]("admissionregistration.k8s.io", "v1", strings.ToLower(kind)+"s", kind).In(client, "").List(ctx)
	harm := "will refuse every edit of a MetalLB object once MetalLB's controller is gone"
	if orphaned {
		harm = "is orphaned: MetalLB's controller is gone, so every edit of a MetalLB object fails"
	}
	var found []Leftover
	for _, c := range all {
		if c.isMetalLBs() {
			found = append(found, Leftover{
				Message: fmt.Sprintf("MetalLB's webhook, %s %s, %s", kind, c.Name, harm),
				Fix:     "kubectl delete validatingwebhookconfiguration " + c.Name,
			})
		}
	}
	return found, err
}

type convertedCRD struct {
	Spec struct {
		Conversion struct {
			Strategy string `json:"strategy"`
		} `json:"conversion"`
	} `json:"spec"`
}

// conversionWebhooks looks at the two CRDs that have more than one version.
func conversionWebhooks(ctx context.Context, client *kube.Client) ([]Leftover, error) {
	api := kube.Custom[convertedCRD]("apiextensions.k8s.io", "v1", "customresourcedefinitions", "CustomResourceDefinition").In(client, "")
	var found []Leftover
	for _, name := range []string{"bgppeers." + mlb.Group, "addresspools." + mlb.Group} {
		switch crd, err := api.Get(ctx, name); {
		case apierrors.IsNotFound(err):
		case err != nil:
			return found, err
		case crd.Spec.Conversion.Strategy == "Webhook":
			found = append(found, Leftover{
				Message: fmt.Sprintf("the CRD %s still converts through MetalLB's webhook, so its older API version fails", name),
				Fix:     fmt.Sprintf(`kubectl patch crd %s --type=merge -p '{"spec":{"conversion":{"strategy":"None","webhook":null}}}'`, name),
			})
		}
	}
	return found, nil
}
