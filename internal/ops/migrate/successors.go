package migrate

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/base/wake"
	"purelb/internal/kube"
	"purelb/internal/model"
	"purelb/internal/model/marks"
)

// heartbeats holds what has been seen of each agent's Lease so far, by the Lease's key.
type heartbeats map[string]marks.Heartbeat

// running returns the nodes that run our agent, and the subnets in which those nodes can announce.
func (h heartbeats) running(ctx context.Context, client *kube.Client) (nodes []string, subnets []netip.Prefix, err error) {
	leases, err := kube.Leases.In(client, "").Labeled("app.kubernetes.io/name=purelb").List(ctx)
	now := time.Now()
	for _, stored := range leases {
		lease, err := marks.DecodeLease(stored)
		if err != nil || lease.Plain {
			continue
		}
		heartbeat, seen := h[kube.Key(stored)]
		if !seen {
			heartbeat = marks.FoundHeartbeat(now, stored)
		}
		heartbeat = heartbeat.Observe(now, stored)
		h[kube.Key(stored)] = heartbeat
		if heartbeat.Alive(now) {
			nodes = append(nodes, lease.Node)
			for _, presence := range lease.Subnets {
				subnets = append(subnets, presence.Prefix)
			}
		}
	}
	return nodes, subnets, err
}

// settleTime lets an agent that has just started learn which node holds each address. An agent that does not know yet
// would claim an address that is gone for a moment, before the agent on the holder's node can put the address back.
const settleTime = 3 * time.Second

// awaitSuccessors waits until our agent runs beside every old one that works, and our controller has taken on
// the Services that mustServe picks; mustServe may be nil. A stopping PureLB agent removes its
// addresses, and only an agent of ours that already runs on that node can put them back at once.
func (m *migration) awaitSuccessors(ctx context.Context, old []*object, mustServe func(*corev1.Service) bool) error {
	if err := restartCrashed(ctx, m.client); err != nil {
		return err
	}
	seen := heartbeats{}
	var agents []*corev1.Pod
	var reported string
	report := func(text string) {
		if text != reported {
			reported = text
			fmt.Fprintln(m.out, "    "+text)
		}
	}
	err := poll(ctx, m.options.Wait, func() (done bool, err error) {
		agents, err = podsOf(ctx, m.client, old)
		covered, subnets, leaseErr := seen.running(ctx, m.client)
		if err != nil || leaseErr != nil {
			return true, cmp.Or(err, leaseErr)
		}
		var waiting []string
		for _, p := range agents {
			if isWorking(p) && !slices.Contains(covered, p.Spec.NodeName) {
				waiting = append(waiting, p.Spec.NodeName)
			}
		}
		nodes := strings.Join(slices.Sorted(slices.Values(waiting)), ", ")
		const left = "so the old agents were left to keep the addresses up"
		if nodes != "" {
			report("waiting for purelb to start on " + nodes)
			return false, fmt.Errorf("purelb is not running on %s, %s; install and start it there, or give --wait 0 to stop them all the same", nodes, left)
		}
		if mustServe == nil {
			return true, nil
		}
		services, err := kube.Services.In(m.client, "").List(ctx)
		for _, svc := range services {
			if lack := notTakenOn(svc, subnets); lack != "" && mustServe(svc) {
				report("waiting for purelb to take on Service " + kube.Key(svc))
				return false, fmt.Errorf("purelb %s Service %s, %s; `purelb inspect %[2]s` says why, and --wait 0 stops them all the same", lack, kube.Key(svc), left)
			}
		}
		return true, err
	})
	if err == nil && slices.ContainsFunc(agents, isWorking) && !wake.Sleep(ctx, settleTime) {
		return ctx.Err()
	}
	return err
}

// notTakenOn says why a Service would be unanswered without the old agents, or returns "". MetalLB and kube-vip
// announce any address on any link, and our agents only in the subnets of the links that they use.
func notTakenOn(svc *corev1.Service, subnets []netip.Prefix) string {
	if !marks.Served(svc) {
		return "has not taken on"
	}
	for _, addr := range marks.StatusAddresses(svc) {
		held := slices.ContainsFunc(marks.Holders(svc), func(h marks.Holder) bool { return h.Addr == addr })
		covered := slices.ContainsFunc(subnets, func(subnet netip.Prefix) bool { return subnet.Contains(addr) })
		if svc.Annotations[marks.AnnotationPoolType] == model.TypeLocal && !held && !covered {
			return fmt.Sprintf("has no node in the subnet of %s, the address of", addr)
		}
	}
	return ""
}

// isWorking is false for a pod on a node that is down, which the control plane marks as not ready.
func isWorking(p *corev1.Pod) bool {
	notReady := func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status != corev1.ConditionTrue }
	running := func(c corev1.ContainerStatus) bool { return c.State.Running != nil }
	unready := func(c corev1.ContainerStatus) bool { return !c.Ready }
	// A sidecar that is not ready, as k8gobgp is without a session, makes the pod unready too.
	bySidecar := slices.ContainsFunc(p.Status.ContainerStatuses, unready) && slices.ContainsFunc(p.Status.ContainerStatuses, running)
	return p.Status.Phase == corev1.PodRunning && p.DeletionTimestamp == nil && (bySidecar || !slices.ContainsFunc(p.Status.Conditions, notReady))
}
