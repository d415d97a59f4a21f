package drain

import (
	"context"
	"fmt"
	"time"

	"purelb/internal/base/safetext"
	"purelb/internal/base/wake"
	"purelb/internal/model/marks"
	"purelb/internal/ops/overview"
)

// quietFor is how long a node must have had no connections before a wait ends. A router may send it new ones for a
// moment after its routes are withdrawn, and the agent counts once a second.
const quietFor = 1500 * time.Millisecond

// reportConnections prints how many connections still pass through the node, as its agent says on its Lease.
// With WaitConnections it goes on until there are none, or ctx ends.
func (r Request) reportConnections(ctx context.Context) error {
	var printed *int // The last count that was printed.
	start, printedAt := time.Now(), time.Now()
	for pause := 50 * time.Millisecond; ; {
		var notes marks.NodeNotes
		agent, err := overview.ReadMember(ctx, r.Client, r.Namespace, r.Node)
		// The count of an agent that has stopped, or has not seen the drain, is out of date.
		agentKnows := err == nil && agent.Live && agent.Drained
		if agentKnows {
			notes = agent.Notes
		}
		// A read can fail for a moment, as when the API server's address has just moved.
		countMayCome := (agentKnows || err != nil && !isFinal(err) && ctx.Err() == nil) && time.Since(start) < confirmLimit
		switch count := notes.Connections; {
		case count == nil && printed == nil && !countMayCome:
			if r.WaitConnections {
				return fmt.Errorf("no agent counts the connections of %s: it is stopped or too old, or cannot read conntrack. The node stays drained", r.Node)
			}
			return nil
		case count == nil:
		case *count > 0 && notes.NotKept != "" && !notes.SomeKept:
			fmt.Fprintf(r.Out, "%s: its %d connection(s) are not kept: %s\n", r.Node, *count, safetext.Printable(notes.NotKept))
			return nil
		case printed == nil || *count != *printed:
			if printed == nil && *count > 0 && notes.SomeKept {
				fmt.Fprintf(r.Out, "%s: some connections may not be kept: %s\n", r.Node, safetext.Printable(notes.NotKept))
			}
			printed, printedAt, pause = count, time.Now(), 250*time.Millisecond
			fmt.Fprintf(r.Out, "%s: %d connection(s) still pass through it\n", r.Node, *count)
		}
		if printed != nil && (!r.WaitConnections || *printed == 0 && time.Since(printedAt) >= quietFor) {
			return nil
		}
		if wake.Sleep(ctx, pause) {
			continue
		}
		if !r.WaitConnections || printed != nil && *printed == 0 {
			return nil
		}
		return fmt.Errorf("connections still pass through %s, and would end with it. It stays drained: to wait longer, run the command again, with a larger --timeout", r.Node)
	}
}
