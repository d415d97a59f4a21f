package overview

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"purelb/internal/base"
	"purelb/internal/model/marks"
)

// ControlPlane is one of the API server's floating addresses.
type ControlPlane struct {
	Address netip.Addr `json:"address"`
	// Holder is empty if no node with a live Lease holds it.
	Holder string        `json:"holder"`
	Nodes  []ControlNode `json:"nodes"`
}

// ControlNode is a node that takes part in holding the address.
type ControlNode struct {
	Name string `json:"name"`
	// APIServer is Ready, ReadinessUnknown or NotReady; or NoAgent if the node's Lease has expired.
	APIServer marks.APIServerState `json:"apiServer"`
	Detail    string               `json:"detail,omitempty"`
}

func (c ControlPlane) String() string {
	nodes := base.Map(c.Nodes, func(n ControlNode) string {
		if n.APIServer == marks.APIServerAlive {
			return n.Name + " alive (readiness unknown)"
		}
		return n.Name + " " + string(n.APIServer)
	})
	return fmt.Sprintf("%s on %s; API servers: %s", c.Address, cmp.Or(c.Holder, "no node"), cmp.Or(strings.Join(nodes, ", "), "none"))
}

// ControlPlane reports on the addresses that agents have been given with --control-plane-address.
func (in *Install) ControlPlane() (all []ControlPlane, problems []Finding) {
	for _, m := range in.Members {
		notes := cmp.Or(m.Notes.ControlPlane, &marks.ControlPlane{})
		node := ControlNode{m.Node, notes.APIServer, notes.Detail}
		switch {
		case !m.Live && notes.APIServer != "":
			node = ControlNode{Name: m.Node, APIServer: "NoAgent"}
		case notes.APIServer == marks.APIServerUnready:
			problems = append(problems, finding("APIServerNotReady", "look at its log there", "the API server on %s is not ready: %s", m.Node, notes.Detail))
		}
		for _, addr := range notes.Addresses {
			i := slices.IndexFunc(all, func(c ControlPlane) bool { return c.Address == addr })
			if i < 0 && !m.Live {
				continue // The address may have been taken out of the agents' flags since this Lease expired.
			}
			if i < 0 {
				i, all = len(all), append(all, ControlPlane{Address: addr, Nodes: []ControlNode{}})
			}
			if node.APIServer != "" {
				all[i].Nodes = append(all[i].Nodes, node)
			}
			if m.Live && slices.Contains(notes.Held, addr) {
				all[i].Holder = m.Node
			}
		}
	}
	for _, c := range all {
		if c.Holder == "" {
			problems = append(problems, finding("NoControlPlaneHolder",
				"run an agent with --control-plane-address on each control node; its API server must listen on all addresses, on the first --control-plane-port",
				"no agent holds the API server's address %s", c.Address))
		}
	}
	return all, problems
}
