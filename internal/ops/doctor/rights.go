package doctor

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"purelb/deploy"
	"purelb/internal/kube"
	"purelb/internal/ops/validate"
)

// role is a Role or a ClusterRole.
type role struct {
	metav1.ObjectMeta `json:"metadata"`

	Kind  string `json:"kind"`
	Rules []struct {
		APIGroups []string `json:"apiGroups"`
		Resources []string `json:"resources"`
		Verbs     []string `json:"verbs"`
		Names     []string `json:"resourceNames"`
	} `json:"rules"`
}

type right struct {
	Namespace   string `json:"namespace,omitempty"`
	Verb        string `json:"verb"`
	Group       string `json:"group"`
	Resource    string `json:"resource"`
	Subresource string `json:"subresource,omitempty"`
	Name        string `json:"name,omitempty"`

	// controllerOnly is set for a right that `purelb agent` does without.
	controllerOnly bool
}

// accessReview is a question to the API server, which stores nothing.
type accessReview struct {
	metav1.TypeMeta `json:",inline"`

	Spec struct {
		ResourceAttributes right `json:"resourceAttributes"`
	} `json:"spec"`
	Status struct {
		Allowed bool `json:"allowed"`
	} `json:"status"`
}

var accessReviews = kube.Custom[accessReview]("authorization.k8s.io", "v1", "selfsubjectaccessreviews", "SelfSubjectAccessReview")

// neededRights lists what the shipped roles grant, so that the two cannot drift apart.
func neededRights(namespace string) ([]right, error) {
	text, err := deploy.Files.ReadFile("manifests/rbac.yaml")
	if err != nil {
		return nil, err
	}
	var rights []right
	for doc := range strings.SplitSeq(string(text), "\n---\n") {
		var r role
		if err := yaml.Unmarshal([]byte(doc), &r); err != nil {
			return nil, err
		}
		scope := ""
		if r.Kind == "Role" {
			scope = namespace
		}
		for _, rule := range r.Rules {
			for _, path := range rule.Resources {
				resource, subresource, _ := strings.Cut(path, "/")
				for _, verb := range rule.Verbs {
					rights = append(rights, right{scope, verb, rule.APIGroups[0], resource, subresource, append(rule.Names, "")[0], strings.HasSuffix(r.Name, "-controller")})
				}
			}
		}
	}
	return rights, nil
}

// rights checks the credentials for all that `purelb all` needs, and reports whether they suffice for an agent.
func (e *examiner) rights(ctx context.Context, client *kube.Client, namespace string) bool {
	needed, err := neededRights(namespace)
	var missing []string
	forAgent := true
	for i := 0; err == nil && i < len(needed); i++ {
		r, review := needed[i], &accessReview{}
		review.Spec.ResourceAttributes = r
		review, err = accessReviews.In(client, "").Create(ctx, review)
		if err == nil && !review.Status.Allowed {
			missing = append(missing, r.Verb+" "+strings.TrimSuffix(r.Resource+"/"+r.Subresource, "/"))
			forAgent = forAgent && r.controllerOnly
		}
	}
	switch {
	case err != nil:
		e.add(validate.Fail, "RBAC", "", "cannot ask what these credentials may do: %v", err)
	case len(missing) > 0 && forAgent:
		e.add(validate.Warn, "RBAC", "if this node runs `purelb all`, write its kubeconfig with `purelb kubeconfig`",
			"these credentials do for an agent, but a controller also needs to: %s", strings.Join(missing, ", "))
	case len(missing) > 0:
		e.add(validate.Fail, "RBAC", "have an administrator write this node's kubeconfig with `purelb kubeconfig`",
			"these credentials may not: %s", strings.Join(slices.Compact(missing), ", "))
	default:
		e.pass("RBAC", "these credentials have the %d rights that purelb needs", len(needed))
	}
	return err == nil && forAgent
}
