package drain

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"purelb/internal/base"
	"purelb/internal/kube"
	"purelb/internal/model/marks"
)

// awaitControlPlane waits until the node's Lease no longer says that it holds the API server's address.
func (r Request) awaitControlPlane(ctx context.Context) error {
	var held []netip.Addr
	// The agent's connection to the API server may have ended with the move, so its Lease can be a few seconds late.
	err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, 3*confirmLimit, true, func(ctx context.Context) (bool, error) {
		lease, err := kube.Leases.In(r.Client, r.Namespace).Get(ctx, marks.LeasePrefix+r.Node)
		if err != nil {
			return kube.Answered(err), nil
		}
		held = nil
		if notes := marks.ReadNodeNotes(lease).ControlPlane; notes != nil && marks.FoundHeartbeat(time.Now(), lease).Alive(time.Now()) {
			held = notes.Held
		}
		return len(held) == 0, nil
	})
	if err == nil || len(held) == 0 {
		return nil
	}
	return fmt.Errorf("%s still holds the API server's address %s, which goes only to a node that is neither drained nor cordoned "+
		"and whose API server is ready: `purelb status` shows each. The node stays drained", r.Node, base.JoinAddrs(held, ", "))
}
