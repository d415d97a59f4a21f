// Package drain takes a node out of service and puts it back. It only marks the
// Node: the agents do the moving, and this package watches them.
package drain

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"purelb/internal/base"
	"purelb/internal/base/wake"
	"purelb/internal/kube"
	"purelb/internal/model/marks"
	"purelb/internal/ops/overview"
)

// confirmLimit is how long a running agent may take to show the mark in its Lease.
const confirmLimit = 5 * time.Second

// Request names a node, and says how long to wait for the agents.
type Request struct {
	Client          *kube.Client
	Namespace, Node string
	// Timeout is 0 to return as soon as the Node is marked.
	Timeout time.Duration
	// WaitConnections extends the wait until no connection passes through the node.
	WaitConnections bool
	// Out gets the progress.
	Out io.Writer
}

// Drain marks the node, and waits until no Service names it as a holder. After
// an error from the wait the node is still drained.
func Drain(ctx context.Context, r Request) error {
	if r.Timeout == 0 {
		return r.mark(ctx, true, "marked as drained")
	}
	// Listing first gives a prompt error where a watch would retry, and catches
	// the addresses that move at once.
	all, err := kube.Services.In(r.Client, "").List(ctx)
	if err != nil {
		return err
	}
	pending := r.heldIn(all)
	if err := r.mark(ctx, true, fmt.Sprintf("draining, %d local address(es) to move", len(pending))); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	err = r.followMoves(ctx, pending)
	r.warnOfStranded(ctx)
	if err != nil {
		return err
	}
	r.confirm(ctx, true)
	if err := r.awaitControlPlane(ctx); err != nil {
		return err
	}
	if err := r.reportConnections(ctx); err != nil {
		return err
	}
	fmt.Fprintf(r.Out, "%s: drained\n", r.Node)
	return nil
}

// Undrain removes the mark, and waits until the node's agent has seen that.
func Undrain(ctx context.Context, r Request) error {
	err := r.mark(ctx, false, "may hold addresses again; healthy holders keep theirs")
	if err == nil && r.Timeout > 0 {
		ctx, cancel := context.WithTimeout(ctx, r.Timeout)
		defer cancel()
		r.confirm(ctx, false)
	}
	return err
}

func (r Request) mark(ctx context.Context, drained bool, message string) error {
	var value *string
	if drained {
		value = new("true")
	}
	patch := kube.MetaPatch{Metadata: kube.Meta{Annotations: map[string]*string{marks.AnnotationDrained: value}}}
	var refusal *apierrors.StatusError // Without the client's advice, which is to widen the daemons' roles.
	_, err := kube.Nodes.In(r.Client, "").Patch(ctx, r.Node, patch)
	switch {
	case apierrors.IsNotFound(err):
		return fmt.Errorf("there is no Node %q: give a name that `kubectl get nodes` shows", r.Node)
	case apierrors.IsForbidden(err) && errors.As(err, &refusal):
		return fmt.Errorf("%w; pass --kubeconfig with an administrator's file, since purelb's own credentials may not change a Node", refusal)
	case err != nil:
		return err
	}
	fmt.Fprintf(r.Out, "%s: %s\n", r.Node, message)
	return nil
}

// heldIn returns the addresses that name the node as their holder, each with a Service's key.
func (r Request) heldIn(services []*corev1.Service) map[netip.Addr]string {
	held := map[netip.Addr]string{}
	for _, svc := range services {
		for _, h := range marks.Holders(svc) {
			if h.Node == r.Node && slices.Contains(marks.StatusAddresses(svc), h.Addr) {
				held[h.Addr] = kube.Key(svc)
			}
		}
	}
	return held
}

// followMoves prints each move, until the node holds nothing that can move, or ctx ends.
func (r Request) followMoves(ctx context.Context, pending map[netip.Addr]string) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	whyStays := explainer(func(netip.Addr) string { return "" })
	explainers := make(chan explainer)
	go r.explain(ctx, explainers)
	services := kube.Watch(ctx, kube.Services.In(r.Client, ""), kube.TrimService)
	changed := wake.NewSignal()
	defer kube.NotifyOn(changed, services)()
	for done := 0; services.Wait(ctx) == nil; wake.Sleep(ctx, 20*time.Millisecond) {
		held := r.heldIn(services.List())
		maps.Copy(pending, held)
		total := done + len(pending)
		for _, addr := range slices.SortedFunc(maps.Keys(pending), netip.Addr.Compare) {
			if held[addr] == "" {
				done++
				fmt.Fprintf(r.Out, "  [%d/%d] %s (%s) %s\n", done, total, addr, pending[addr], describeMove(services.Get(pending[addr]), addr))
			}
		}
		pending = held
		if whyStays.explainsAll(pending) {
			break
		}
		select {
		case <-changed:
		case whyStays = <-explainers:
		case <-ctx.Done():
			return r.reportUnmoved(ctx, pending, whyStays)
		}
	}
	return r.reportUnmoved(ctx, pending, whyStays)
}

func describeMove(svc *corev1.Service, addr netip.Addr) string {
	if svc == nil {
		return "was deleted"
	}
	for _, h := range marks.Holders(svc) {
		if h.Addr == addr {
			return "moved to " + h.Node
		}
	}
	return "has no holder now"
}

// awaitAgent reads the node's Lease until done accepts it. It gives up after limit, and at once if there is no Lease that it may read.
func (r Request) awaitAgent(ctx context.Context, limit time.Duration, done func(*overview.Member) bool) error {
	return wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, limit, true, func(ctx context.Context) (bool, error) {
		agent, err := overview.ReadMember(ctx, r.Client, r.Namespace, r.Node)
		if isFinal(err) {
			return false, err
		}
		return err == nil && done(agent), nil
	})
}

// isFinal reports whether reading a Lease again would fail in the same way.
func isFinal(err error) bool { return apierrors.IsNotFound(err) || apierrors.IsForbidden(err) }

// confirm waits for the node's Lease to agree with the mark. That is no condition for success:
// the other agents read the mark themselves, and a node may be drained while it is off.
func (r Request) confirm(ctx context.Context, drained bool) {
	if r.awaitAgent(ctx, confirmLimit, func(agent *overview.Member) bool { return agent.Drained == drained }) != nil {
		fmt.Fprintf(r.Out, "%s: no agent has confirmed this in namespace %s; one that starts will follow it\n", r.Node, r.Namespace)
	}
}

// awaitControlPlane waits until the node's Lease no longer says that it holds the API server's address.
func (r Request) awaitControlPlane(ctx context.Context) error {
	var held []netip.Addr
	letGo := func(agent *overview.Member) bool {
		held = nil
		if agent.Live && agent.Notes.ControlPlane != nil {
			held = agent.Notes.ControlPlane.Held
		}
		return len(held) == 0
	}
	// The agent's connection to the API server may have ended with the move, so its Lease can be a few seconds late.
	err := r.awaitAgent(ctx, 3*confirmLimit, letGo)
	if wait.Interrupted(err) && held == nil { // The time ran out before any read, and success needs one.
		err = r.awaitAgent(context.WithoutCancel(ctx), confirmLimit, func(agent *overview.Member) bool { letGo(agent); return true })
	}
	switch {
	case wait.Interrupted(err) && held == nil:
		return fmt.Errorf("cannot read the Lease of %s, so the node may still hold the API server's address: run the command again. It stays drained", r.Node)
	case isFinal(err) || len(held) == 0:
		return nil
	}
	return fmt.Errorf("%s still holds the API server's address %s, which goes only to a node that is neither drained nor cordoned "+
		"and whose API server is ready: `purelb status` shows each. The node stays drained", r.Node, base.JoinAddrs(held, ", "))
}
