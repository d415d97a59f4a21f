package agent

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"purelb/announcer"
	"purelb/internal/agent/local"
	"purelb/internal/agent/nft"
	"purelb/internal/base"
	"purelb/internal/base/wake"
)

const (
	// repairReplies is the time between two comparisons with the kernel, while there are routes to keep.
	repairReplies = 2 * time.Second
	// retryRemoval is the wait after a failure to remove the last routes. It is long, since a kernel
	// without policy routing may fail every time.
	retryRemoval = time.Minute
)

// replyKeeper keeps the routes for replies on links that ranges name. It hears of them on the local loop's goroutine,
// and changes the kernel on its own, so that no failover waits for it. Stopping removes nothing.
type replyKeeper struct {
	loop  *local.Loop
	rules *nft.Rules
	log   *zap.Logger
	wake  wake.Signal
	// current is unset when the links have been read since the last look at their routes.
	current bool

	// The local loop alone writes known and routes, so it may read them without mu.
	mu sync.Mutex
	// known is unset while the last agent's routes should stay.
	known  bool
	routes []announcer.ReplyRoute
	hops   []announcer.NextHop
	// failure is the kernel's last refusal.
	failure string
}

func (k *replyKeeper) Observe(e local.Event) { k.current = k.current && e.Kind != local.LinksRead }

func (k *replyKeeper) Report(time.Time) (never time.Time) {
	routes := k.loop.Links().Replies
	if k.current || !k.known && len(routes) == 0 && k.loop.Starting() {
		return never
	}
	k.current = true
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.known || !reflect.DeepEqual(routes, k.routes) {
		k.known, k.routes = true, routes
		k.rules.SetReplyRoutes(routes)
		k.wake.Notify()
	} else if len(routes) > 0 {
		k.wake.Notify() // A link that has been down has lost its routes.
	}
	return never
}

func (k *replyKeeper) setHops(hops []announcer.NextHop) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !slices.Equal(hops, k.hops) {
		k.hops = hops
		k.wake.Notify()
	}
}

// Trouble says why replies may not find their link, or is empty.
func (k *replyKeeper) Trouble() string {
	k.mu.Lock()
	defer k.mu.Unlock()
	cause := cmp.Or(k.failure, k.rules.Report().Unmarked)
	if cause == "" || len(k.routes) == 0 {
		return ""
	}
	return "replies cannot be routed back through the interfaces that ranges name (" + cause +
		"): leave routing tables 28735 to 28799 to purelb, and use a kernel with policy routing, nf_tables and conntrack marks"
}

// Impaired names the links that the Trouble may concern. Call it on the local loop's goroutine.
func (k *replyKeeper) Impaired() []string {
	if k.Trouble() == "" {
		return nil
	}
	return slices.Compact(base.Map(k.loop.Links().Replies, func(r announcer.ReplyRoute) string { return r.Name }))
}

func (k *replyKeeper) run(ctx context.Context, syncKernel func([]announcer.ReplyRoute, []announcer.NextHop) (changed bool, err error)) {
	var repairAt time.Time
	for k.wake.WaitUntil(ctx, repairAt) {
		k.mu.Lock()
		known, routes, hops := k.known, k.routes, k.hops
		k.mu.Unlock()
		if !known {
			continue
		}
		changed, err := syncKernel(routes, hops)
		if changed && err == nil {
			k.log.Info("updated the routes for replies", zap.Int("subnets", len(routes)))
		}
		k.noteFailure(err)
		switch {
		case len(routes)+len(hops) > 0:
			repairAt = time.Now().Add(repairReplies)
		case err != nil:
			repairAt = time.Now().Add(retryRemoval)
		default:
			repairAt = time.Time{}
		}
	}
}

func (k *replyKeeper) noteFailure(err error) {
	failure := ""
	if err != nil {
		failure, _, _ = strings.Cut(err.Error(), "\n")
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if failure != k.failure && err != nil {
		k.log.Error("cannot keep the routes for replies; trying again", zap.Error(err))
	}
	k.failure = failure
}
