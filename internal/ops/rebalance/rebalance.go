// Package rebalance evens out the local addresses among the nodes. It only writes each address's new
// home on its Services: the agent there takes the address, and this package watches.
package rebalance

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"purelb/internal/base"
	"purelb/internal/base/wake"
	"purelb/internal/kube"
	"purelb/internal/model/marks"
	"purelb/internal/ops/overview"
	"purelb/internal/placement"
)

// Plan is what a rebalance does. Its JSON is what the command prints.
type Plan struct {
	Moves []Move `json:"moves"`
	Nodes []Load `json:"nodes"`

	table *placement.Table
}

// Move sends one address to another node.
type Move struct {
	IP       netip.Addr `json:"ip"`
	Services []string   `json:"services"`
	From     string     `json:"from"`
	To       string     `json:"to"`
}

// Load counts the local addresses of one node.
type Load struct {
	Node   string `json:"node"`
	Before int    `json:"before"`
	After  int    `json:"after"`
}

// NewPlan finds the fewest moves. An address that only one node suits stays there, and counts towards its load.
func NewPlan(s *overview.Snapshot) (Plan, error) {
	if outdated := s.Table.Outdated(); len(outdated) > 0 {
		return Plan{}, fmt.Errorf("the agents on %s are too old to rebalance: upgrade them first", strings.Join(outdated, ", "))
	}
	addrs := base.Filter(s.Table.Addresses(), func(addr netip.Addr) bool { return s.HolderOf(addr) != "" })
	holders, fittest := base.Map(addrs, s.HolderOf), base.Map(addrs, s.Table.Fittest)
	names := sets.List(sets.New(holders...).Insert(slices.Concat(fittest...)...))
	number := func(name string) int { return slices.Index(names, name) }
	items := make([]item, len(addrs))
	for i := range items {
		items[i] = item{number(holders[i]), base.Map(fittest[i], number)}
		if len(fittest[i]) == 0 {
			items[i].allowed = []int{items[i].holder}
		}
	}
	plan := Plan{[]Move{}, []Load{}, s.Table}
	for _, name := range names {
		plan.Nodes = append(plan.Nodes, Load{Node: name})
	}
	for i, to := range spread(items, len(names)) {
		plan.Nodes[items[i].holder].Before++
		plan.Nodes[to].After++
		if to != items[i].holder {
			plan.Moves = append(plan.Moves, Move{addrs[i], s.Table.VIP(addrs[i]).Services, holders[i], names[to]})
		}
	}
	return plan, nil
}

// Start asks for the moves. The agents then make them, whether or not anybody waits.
func (p Plan) Start(ctx context.Context, client *kube.Client) error {
	homes, services, now := map[netip.Addr]marks.Home{}, sets.New[string](), time.Now()
	for _, move := range p.Moves {
		homes[move.IP] = marks.Home{Addr: move.IP, Node: move.To, At: now}
		services.Insert(move.Services...)
	}
	for _, key := range sets.List(services) {
		svc := p.table.Service(key)
		patch := kube.MetaPatch{Metadata: kube.Meta{Annotations: map[string]*string{marks.AnnotationRebalanced: new(marks.EncodeHomes(svc, homes))}}}
		// Through the status, as the agents do, so that a node's own credentials are enough.
		_, err := kube.Services.In(client, svc.Namespace).PatchStatus(ctx, svc.Name, patch)
		if kube.IgnoreNotFound(err) != nil {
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
		pending = slices.DeleteFunc(pending, func(m Move) bool { return m.done(services) })
		if len(pending) == 0 {
			return nil
		}
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return errors.New("stopped waiting; the agents go on with the moves")
	}
	return fmt.Errorf("%d of %d addresses have not moved in time, such as %s to %s: see `purelb status`, and run the command again",
		len(pending), len(p.Moves), pending[0].IP, pending[0].To)
}

// done reports whether each Service that still has the address names the new holder.
func (m Move) done(services *kube.Cache[corev1.Service]) bool {
	return !slices.ContainsFunc(m.Services, func(key string) bool {
		svc := services.Get(key)
		return svc != nil && slices.Contains(marks.StatusAddresses(svc), m.IP) &&
			!slices.ContainsFunc(marks.Holders(svc), func(h marks.Holder) bool { return h.Addr == m.IP && h.Node == m.To })
	})
}
