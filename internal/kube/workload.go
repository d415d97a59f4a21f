package kube

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Workload is the part of a Deployment, a StatefulSet, a DaemonSet or a Pod that tells what runs there.
type Workload struct {
	metav1.ObjectMeta `json:"metadata"`

	Spec struct {
		Replicas *int32 `json:"replicas"`
		Template struct {
			Spec struct {
				Containers []struct {
					Name string   `json:"name"`
					Env  []EnvVar `json:"env"`
				} `json:"containers"`
			} `json:"spec"`
		} `json:"template"`
	} `json:"spec"`
	Status struct {
		Phase                  string `json:"phase"`
		ObservedGeneration     int64  `json:"observedGeneration"`
		DesiredNumberScheduled int32  `json:"desiredNumberScheduled"`
	} `json:"status"`
}

// EnvVar is a container's variable. Value is empty if it comes from another object.
type EnvVar struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// The kinds of workload that other load balancers are installed as.
var (
	DaemonSets   = Named[Workload]("apps", "v1", "DaemonSet")
	Deployments  = Named[Workload]("apps", "v1", "Deployment")
	StatefulSets = Named[Workload]("apps", "v1", "StatefulSet")
)

// ScaledToZero reports whether w is a Deployment or a StatefulSet that has been made to run nothing.
func (w *Workload) ScaledToZero() bool { return w.Spec.Replicas != nil && *w.Spec.Replicas == 0 }
