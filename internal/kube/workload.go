package kube

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Workload is the part of a Deployment, a StatefulSet, a DaemonSet or a Pod that tells whether it runs.
type Workload struct {
	metav1.ObjectMeta `json:"metadata"`

	Spec struct {
		Replicas *int32 `json:"replicas"`
	} `json:"spec"`
	Status struct {
		Phase                  string `json:"phase"`
		ObservedGeneration     int64  `json:"observedGeneration"`
		DesiredNumberScheduled int32  `json:"desiredNumberScheduled"`
	} `json:"status"`
}

// The kinds of workload that other load balancers are installed as.
var (
	DaemonSets   = Named[Workload]("apps", "v1", "DaemonSet")
	Deployments  = Named[Workload]("apps", "v1", "Deployment")
	StatefulSets = Named[Workload]("apps", "v1", "StatefulSet")
)

// ScaledToZero reports whether w is a Deployment or a StatefulSet that has been made to run nothing.
func (w *Workload) ScaledToZero() bool { return w.Spec.Replicas != nil && *w.Spec.Replicas == 0 }
