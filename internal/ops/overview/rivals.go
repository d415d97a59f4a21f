package overview

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/internal/kube"
	"purelb/internal/ops/kubevip"
	"purelb/internal/ops/metallb"
)

// daemonSet has whole containers, since kube-vip is known by its image and its flags too.
type daemonSet struct {
	metav1.ObjectMeta `json:"metadata"`

	Spec struct {
		Template corev1.PodTemplateSpec `json:"template"`
	} `json:"spec"`
}

// FindRivals looks for other load balancers that would serve the same Services. With an error, such
// as a refused list, it still returns what it could see.
func FindRivals(ctx context.Context, client *kube.Client) ([]Finding, error) {
	var found []Finding
	leftovers, metalLBErr := metallb.Detect(ctx, client)
	for _, l := range leftovers {
		found = append(found, finding("Rival", l.Fix, "%s", l.Message))
	}
	sets, err := kube.Named[daemonSet]("apps", "v1", "DaemonSet").In(client, "").List(ctx)
	for _, ds := range sets {
		if f, ok := rivalIn(ds); ok && !slices.Contains(found, f) {
			found = append(found, f)
		}
	}
	return found, errors.Join(metalLBErr, err)
}

func rivalIn(ds *daemonSet) (Finding, bool) {
	if strings.HasPrefix(ds.Name, "svclb-") {
		return finding("Rival", "start each k3s server with --disable=servicelb",
			"k3s's ServiceLB is on, and will fight purelb over Services' status"), true
	}
	for _, c := range ds.Spec.Template.Spec.Containers {
		switch {
		case c.Name == "lbnodeagent":
			return finding("Rival", fmt.Sprintf("kubectl -n %s delete daemonset/%s deployment/allocator", ds.Namespace, ds.Name),
				"the original PureLB is still installed, as DaemonSet %s", kube.Key(ds)), true
		case kubevip.ServesServices(c):
			return finding("Rival", "set its svc_enable to false; it may go on serving the control plane's address",
				"kube-vip, DaemonSet %s, also announces Services", kube.Key(ds)), true
		}
	}
	return Finding{}, false
}
