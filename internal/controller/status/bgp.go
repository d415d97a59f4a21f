package status

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/crds/bgpv1"
	"purelb/internal/kinds"
	"purelb/internal/kube"
	"purelb/internal/model"
	"purelb/internal/model/marks"
)

// k8gobgpFinalizer would make a deletion hang, now that nothing else removes it.
const k8gobgpFinalizer = "bgp.purelb.io/finalizer"

// speakerReport is what a BGPConfiguration's status needs of a BGPNodeStatus.
type speakerReport struct {
	Sessions, Established int
	// Failure is why the node could not apply the configuration.
	Failure string
}

func trimSpeaker(s *bgpv1.BGPNodeStatus) *speakerReport {
	r := &speakerReport{Sessions: len(s.Status.Neighbors)}
	for _, n := range s.Status.Neighbors {
		if n.State == bgpv1.StateEstablished {
			r.Established++
		}
	}
	if c := meta.FindStatusCondition(s.Status.Conditions, bgpv1.ConditionConfigured); c != nil && c.Status == metav1.ConditionFalse {
		r.Failure = c.Message
	}
	return r
}

// passBGP writes the status of every BGPConfiguration. The leader alone does, so
// the nodes have nothing to fight over.
func (w *Writer) passBGP(ctx context.Context, s *Snapshot) error {
	var errs []error
	for _, obj := range s.cfg.Objects.BGPConfigurations {
		if slices.Contains(obj.Finalizers, k8gobgpFinalizer) {
			errs = append(errs, w.removeBGPFinalizer(ctx, obj))
		}
		if obj.DeletionTimestamp != nil {
			continue
		}
		if w.speakers == nil {
			w.speakers = kube.Watch(ctx, kinds.BGPNodeStatuses.In(w.Cluster.Client, ""), trimSpeaker)
			kube.NotifyOn(w.Due, w.speakers)
			kube.NotifyOn(w.Due, w.Cluster.Nodes())
		}
		if !w.speakers.Synced() {
			errs = append(errs, errors.New("the nodes' BGP statuses are not read yet"))
			continue
		}
		errs = append(errs, putStatus(ctx, w, kinds.BGPConfigurations, obj, w.bgpStatus(s, obj),
			func(obj *bgpv1.BGPConfiguration) (*bgpv1.BGPConfigurationStatus, *[]metav1.Condition) {
				return &obj.Status, &obj.Status.Conditions
			}, stampBGP))
	}
	return errors.Join(errs...)
}

func (w *Writer) removeBGPFinalizer(ctx context.Context, cached *bgpv1.BGPConfiguration) error {
	api := kinds.BGPConfigurations.In(w.Cluster.Client, cached.Namespace)
	obj, err := api.Get(ctx, cached.Name)
	if err == nil {
		rest := slices.DeleteFunc(obj.Finalizers, func(f string) bool { return f == k8gobgpFinalizer })
		_, err = api.Patch(ctx, obj.Name, kube.MetaPatch{Metadata: kube.Meta{ResourceVersion: obj.ResourceVersion, Finalizers: &rest}})
	}
	return kube.IgnoreNotFound(err)
}

// stampBGP sets the two times, which move only with the rest of the status.
func stampBGP(before bgpv1.BGPConfigurationStatus, status *bgpv1.BGPConfigurationStatus) {
	if c := meta.FindStatusCondition(status.Conditions, bgpv1.ConditionRouterIDResolved); c != nil && c.Status == metav1.ConditionTrue {
		status.RouterIDResolutionTime = &c.LastTransitionTime
	}
	status.LastReconcileTime = before.LastReconcileTime
	if !reflect.DeepEqual(before, *status) {
		status.LastReconcileTime = new(metav1.Now())
	}
}

func (w *Writer) bgpStatus(s *Snapshot, obj *bgpv1.BGPConfiguration) bgpv1.BGPConfigurationStatus {
	ref := kinds.BGPConfigurations.Ref(obj)
	inForce := s.cfg.BGP.Object == ref
	status := bgpv1.BGPConfigurationStatus{ObservedGeneration: obj.Generation, LastGoodSpec: model.HidePasswords(s.cfg.LastGoodBGP(obj))}
	var trouble model.Problem
	var resolved []metav1.Condition
	if inForce {
		trouble, resolved = w.sumSpeakers(s.cfg, &status)
	}
	ready := s.ready(ref, inForce && s.cfg.BGP.Stale, trouble)
	// These two reasons are k8gobgp's.
	ready.Reason = cmp.Or(map[string]string{"Valid": "ReconcileSuccess", model.ReasonInvalid: "ConfigurationInvalid"}[ready.Reason], ready.Reason)
	status.Message = ready.Message

	supported := metav1.Condition{Type: bgpv1.ConditionSupported, Status: metav1.ConditionTrue, Reason: "AllFieldsHonoured", Message: "Every field has its effect"}
	warnings := slices.DeleteFunc(s.cfg.ProblemsOf(ref), func(p model.Problem) bool { return !p.Warning })
	if len(warnings) > 0 {
		supported.Status, supported.Reason, supported.Message = metav1.ConditionFalse, model.ReasonNoEffect, model.Summary(warnings)
	}
	Warn(w.Cluster, w.Log, ref, model.ReasonPeerGroupMissing, model.Summary(slices.DeleteFunc(warnings, func(p model.Problem) bool { return p.Reason != model.ReasonPeerGroupMissing })))
	status.Conditions = slices.Concat([]metav1.Condition{ready, supported}, resolved)
	return status
}

// sumSpeakers adds up the nodes. It returns what keeps any from applying the
// configuration, and the RouterIDResolved condition if a node has a peer.
func (w *Writer) sumSpeakers(cfg *model.Config, status *bgpv1.BGPConfigurationStatus) (trouble model.Problem, _ []metav1.Condition) {
	resolved := metav1.Condition{Type: bgpv1.ConditionRouterIDResolved, Status: metav1.ConditionTrue, Reason: "Resolved", Message: "Every node with a peer has a router ID"}
	var sources []string
	peering := false
	for _, node := range w.Cluster.Nodes().List() {
		n := cfg.BGP.ForNode(node)
		if len(n.Peers) == 0 {
			continue
		}
		peering = true
		if bad := model.FirstError(n.Problems); bad == nil {
			sources = append(sources, n.RouterIDSource)
		} else if resolved.Status == metav1.ConditionTrue {
			resolved.Status, resolved.Reason, resolved.Message = metav1.ConditionFalse, "ResolutionFailed", bad.String()
			trouble = cmp.Or(trouble, model.Reasonf("ReconcileFailed", "%s", bad))
		}
		if report := w.speakers.Get(node.Name); report != nil {
			status.NeighborCount += report.Sessions
			// A dead node's BGPNodeStatus still shows its sessions as established.
			if !marks.NodeState(node).NotReady {
				status.EstablishedNeighbors += report.Established
				if report.Failure != "" {
					trouble = cmp.Or(trouble, model.Reasonf("ReconcileFailed", "On node %s: %s", node.Name, report.Failure))
				}
			}
		}
	}
	shared := ""
	if p := cfg.BGP.SharedRouterID(w.Cluster.Nodes().List()); p != nil && resolved.Status == metav1.ConditionTrue {
		shared = p.String()
		resolved.Status, resolved.Reason, resolved.Message = metav1.ConditionFalse, p.Reason, shared
	}
	Warn(w.Cluster, w.Log, cfg.BGP.Object, model.ReasonRouterIDShared, shared)
	slices.Sort(sources)
	status.RouterIDSource = strings.Join(slices.Compact(sources), ",")
	unused := ""
	if !peering && len(cfg.BGP.Peers) > 0 {
		unused = "No node has a peer: check each nodeSelector against `kubectl get nodes --show-labels`"
	}
	Warn(w.Cluster, w.Log, cfg.BGP.Object, "NoMatchingNeighbors", unused)
	if !peering {
		return trouble, nil
	}
	return trouble, []metav1.Condition{resolved}
}
