package drain

import (
	"context"
	"fmt"
	"time"

	"purelb/internal/base/safetext"
	"purelb/internal/base/wake"
	"purelb/internal/kube"
	"purelb/internal/model/marks"
)

// quietFor is how long a node must have had no connections before a wait ends. A router may send it new ones for a
// moment after its routes are withdrawn, and the agent counts once a second.
const quietFor = 1500 * time.Millisecond

// reportConnections prints how many connections still pass through the node, as its agent says on its Lease.
// With WaitConnections it goes on until there are none, or ctx ends.
func (r Request) reportConnections(ctx context.Context) error {
	var said *int
	start, since := time.Now(), time.Now()
	for pause := 50 * time.Millisecond; ; {
		var notes marks.NodeNotes
		agentKnows := false
		obj, err := kube.Leases.In(r.Client, r.Namespace).Get(ctx, marks.LeasePrefix+r.Node)
		if err == nil {
			lease, _ := marks.DecodeLease(obj) // One that cannot be read says nothing.
			// The count of an agent that has stopped, or has not seen the drain, is out of date.
			if agentKnows = lease.Drained && marks.FoundHeartbeat(time.Now(), obj).Alive(time.Now()); agentKnows {
				notes = marks.ReadNodeNotes(obj)
			}
		}
		switch count := notes.Connections; {
		case count == nil && said == nil && (!agentKnows || time.Since(start) > confirmLimit):
			if r.WaitConnections {
				return fmt.Errorf("no agent counts the connections of %s: it is stopped or too old, or cannot read conntrack. The node stays drained", r.Node)
			}
			return nil
		case count == nil:
		case *count > 0 && notes.NotKept != "" && !notes.SomeKept:
			fmt.Fprintf(r.Out, "%s: its %d connection(s) are not kept: %s\n", r.Node, *count, safetext.Printable(notes.NotKept))
			return nil
		case said == nil || *count != *said:
			if said == nil && *count > 0 && notes.SomeKept {
				fmt.Fprintf(r.Out, "%s: some connections may not be kept: %s\n", r.Node, safetext.Printable(notes.NotKept))
			}
			said, since, pause = count, time.Now(), 250*time.Millisecond
			fmt.Fprintf(r.Out, "%s: %d connection(s) still pass through it\n", r.Node, *count)
		}
		if said != nil && (!r.WaitConnections || *said == 0 && time.Since(since) >= quietFor) {
			return nil
		}
		if wake.Sleep(ctx, pause) {
			continue
		}
		if !r.WaitConnections || said != nil && *said == 0 {
			return nil
		}
		return fmt.Errorf("connections still pass through %s, and would end with it. It stays drained: to wait longer, run the command again, with a larger --timeout", r.Node)
	}
}
