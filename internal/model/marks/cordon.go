package marks

// Cordon is what a node's agent makes of its Node's spec.unschedulable. The agent alone decides, so that all
// nodes agree, and its Lease remembers the decision through restarts and reboots.
//
// It is empty for an agent that knows nothing of cordons, preferred nodes or rebalancing.
type Cordon string

// The states of an agent that knows cordons.
const (
	CordonNone   Cordon = "None"
	CordonHeeded Cordon = "Heeded"
	// CordonIgnored is a cordon that was there before every agent could heed it. An upgrade must move nothing.
	CordonIgnored Cordon = "Ignored"
)

// Next returns the state that follows c, given the Node and whether every agent knows cordons.
func (c Cordon) Next(unschedulable, allKnow bool) Cordon {
	switch {
	case !unschedulable:
		return CordonNone
	case c == CordonHeeded || c == CordonNone && allKnow:
		return CordonHeeded
	}
	return CordonIgnored
}
