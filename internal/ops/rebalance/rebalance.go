// Package rebalance evens out the local addresses among the nodes. It only writes each address's new
// home on its Services: the agent there takes the address, and this package watches.
package rebalance

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"purelb/internal/base/wake"
	"purelb/internal/kube"
	"purelb/internal/model/marks"
	"purelb/internal/ops/overview"
)

// Plan is what a rebalance does. Its JSON is what the command prints.
type Plan struct {
	Moves []Move `json:"moves"`
	Nodes []Load `json:"nodes"`
}

// Move sends one address to another node.
type Move struct {
	IP       netip.Addr `json:"ip"`
	Services []string   `json:"services"`
	From     string     `json:"from"`
	To       string     `json:"to"`

	sharers []*corev1.Service
}

// Load counts the local addresses of one node.
type Load struct {
	Node   string `json:"node"`
	Before int    `json:"before"`
	After  int    `json:"after"`
}

// NewPlan finds the fewest moves. An address that only one node suits stays there, and counts towards its load.
func NewPlan(s *overview.Snapshot) (Plan, error) {
	if outdated := s.Outdated(); len(outdated) > 0 {
		return Plan{}, fmt.Errorf("the agents on %s are too old to rebalance: upgrade them first", strings.Join(outdated, ", "))
	}
	holdings := s.Holdings()
	var names []string
	for _, h := range holdings {
		names = append(append(names, h.Holder), h.Fittest...)
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	items := make([]item, len(holdings))
	for i, h := range holdings {
		it := &items[i]
		it.holder = slices.Index(names, h.Holder)
		for _, name := range h.Fittest {
			it.allowed = append(it.allowed, slices.Index(names, name))
		}
		if len(it.allowed) == 0 {
			it.allowed = []int{it.holder}
		}
	}
	plan := Plan{[]Move{}, []Load{}}
	for _, name := range names {
		plan.Nodes = append(plan.Nodes, Load{Node: name})
	}
	for i, to := range spread(items, len(names)) {
		plan.Nodes[items[i].holder].Before++
		plan.Nodes[to].After++
		if h := holdings[i]; to != items[i].holder {
			move := Move{IP: h.Addr, From: h.Holder, To: names[to], sharers: h.Services}
			for _, svc := range h.Services {
				move.Services = append(move.Services, kube.Key(svc))
			}
			plan.Moves = append(plan.Moves, move)
		}
	}
	return plan, nil
}

// Start asks for the moves. The agents then make them, whether or not anybody waits.
func (p Plan) Start(ctx context.Context, client *kube.Client) error {
	homes, services, now := map[netip.Addr]marks.Home{}, map[string]*corev1.Service{}, time.Now()
	for _, move := range p.Moves {
		homes[move.IP] = marks.Home{Addr: move.IP, Node: move.To, At: now}
		for _, svc := range move.sharers {
			services[kube.Key(svc)] = svc
		}
	}
	for _, key := range slices.Sorted(maps.Keys(services)) {
		svc := services[key]
		patch := kube.MetaPatch{Metadata: kube.Meta{Annotations: map[string]*string{marks.AnnotationRebalanced: new(marks.EncodeHomes(svc, homes))}}}
		// Through the status, as the agents do, so that a node's own credentials are enough.
		_, err := kube.Services.In(client, svc.Namespace).PatchStatus(ctx, svc.Name, patch)
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("cannot annotate Service %s: %w; run the command again for the moves that are left", key, err)
		}
	}
	return nil
}

// Wait returns once the Services name the new holders, or with an error when ctx ends.
func (p Plan) Wait(ctx context.Context, client *kube.Client) error {
	services := kube.Watch(ctx, kube.Services.In(client, ""), kube.TrimService)
	pending := slices.Clone(p.Moves)
	for ok := services.Wait(ctx) == nil; ok; ok = wake.Sleep(ctx, 50*time.Millisecond) {
		if pending = slices.DeleteFunc(pending, func(m Move) bool { return m.done(services.Get) }); len(pending) == 0 {
			return nil
		}
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return errors.New("stopped waiting; the agents go on with the moves")
	}
	return fmt.Errorf("%d of %d addresses have not moved in time, such as %s to %s: see `purelb status`, and run the command again",
		len(pending), len(p.Moves), pending[0].IP, pending[0].To)
}

func (m Move) done(service func(key string) *corev1.Service) bool {
	return !slices.ContainsFunc(m.Services, func(key string) bool {
		svc := service(key)
		return svc != nil && slices.Contains(marks.StatusAddresses(svc), m.IP) &&
			!slices.ContainsFunc(marks.Holders(svc), func(h marks.Holder) bool { return h.Addr == m.IP && h.Node == m.To })
	})
}
