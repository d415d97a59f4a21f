package drain

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"purelb/internal/base"
	"purelb/internal/base/safetext"
	"purelb/internal/base/wake"
	"purelb/internal/ops/overview"
)

// explainInterval is how often a drain looks again for the reason why an address has not moved.
const explainInterval = 2 * time.Second

// explainer says why no node can take an address from the drained one. It returns "" if one can, or if that is unknown.
type explainer func(netip.Addr) string

func (whyStays explainer) explainsAll(pending map[netip.Addr]string) bool {
	for addr := range pending {
		if whyStays(addr) == "" {
			return false
		}
	}
	return true
}

// explain keeps sending an explainer for the cluster's latest state, until ctx ends.
// It sends none to a user who may not read the whole cluster, whose drain then waits out its time.
func (r Request) explain(ctx context.Context, explainers chan<- explainer) {
	reader := &overview.Reader{Client: r.Client, Namespace: r.Namespace}
	for again := true; again; again = wake.Sleep(ctx, explainInterval) {
		if s, err := reader.Snapshot(ctx); err == nil {
			select {
			case explainers <- func(addr netip.Addr) string { return s.Table.WhyStays(addr, r.Node) }:
			case <-ctx.Done():
			}
		}
	}
}

// warnOfStranded names the routed addresses that no other node takes over. That is no error: a drained node
// always withdraws its routes, since another site may advertise them.
func (r Request) warnOfStranded(ctx context.Context) {
	s, err := (&overview.Reader{Client: r.Client, Namespace: r.Namespace}).Snapshot(ctx)
	if err != nil {
		return // The user may not read the whole cluster.
	}
	addrs := base.Filter(s.Table.Addresses(), func(addr netip.Addr) bool { return s.Table.Stranded(addr, r.Node) })
	if len(addrs) > 0 {
		fmt.Fprintf(r.Out, "%[1]s: WARNING: no other node can advertise %[2]s, so this cluster has no route there until `purelb undrain %[1]s`\n",
			r.Node, base.JoinAddrs(addrs, ", "))
	}
}

// reportUnmoved prints the addresses that the node still holds, and returns the drain's error.
func (r Request) reportUnmoved(ctx context.Context, pending map[netip.Addr]string, whyStays explainer) error {
	if len(pending) == 0 {
		return nil
	}
	for _, addr := range slices.SortedFunc(maps.Keys(pending), netip.Addr.Compare) {
		why := whyStays(addr)
		if why != "" {
			why = ", and cannot: " + safetext.Printable(why)
		}
		fmt.Fprintf(r.Out, "  %s (%s) has not moved%s\n", addr, pending[addr], why)
	}
	switch {
	case errors.Is(ctx.Err(), context.Canceled):
		return fmt.Errorf("stopped waiting; %[1]s stays drained until `purelb undrain %[1]s`", r.Node)
	case whyStays.explainsAll(pending):
		return fmt.Errorf("no other node can take %d address(es) of %s. It stays drained, serves them meanwhile, and hands them over when one can", len(pending), r.Node)
	}
	return fmt.Errorf("%s still holds %d address(es) after %s: see `purelb status`, or wait longer with --timeout. It stays drained", r.Node, len(pending), r.Timeout)
}
