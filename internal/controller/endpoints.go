package controller

import (
	"context"
	"time"

	"purelb/internal/base"
	"purelb/internal/base/wake"
)

// endpoints is the Ledger's view of a Service's endpoints. Few clusters need it, so the first call starts the watch.
func (t *term) endpoints(service string) ([]base.Endpoint, bool) {
	t.endpointsWanted.Notify()
	return t.cluster.Endpoints().Of(service)
}

// followEndpoints looks at a Service again when its endpoints change, from when the Ledger first asks for any.
func (t *term) followEndpoints(ctx context.Context) {
	if !wake.Await(ctx, t.endpointsWanted) || !wake.Await(ctx, t.cluster.Endpoints().Ready()) {
		return
	}
	defer t.cluster.Endpoints().Subscribe(t.queue.Add)()
	t.mu.Lock()
	t.requeue(t.ledger.ReserveInOrder(time.Now())...)
	t.mu.Unlock()
	<-ctx.Done()
}
