//go:build linux

package lab

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"

	"purelb/election"
)

// WaitStandbys waits until every other running agent knows that holder has the addresses. Call it before you break
// a node that has just taken one: an agent that has not noticed yet takes the address for new, and reports no move.
func (l *Lab) WaitStandbys(t T, holder *Node, addrs ...netip.Addr) {
	t.Helper()
	for _, n := range l.Others(holder) {
		if n.Purelb.Process != nil && n.Purelb.Running() {
			n.WaitKnows(t, holder, addrs...)
		}
	}
}

// WaitKnows is WaitStandbys for one agent.
func (n *Node) WaitKnows(t T, holder *Node, addrs ...netip.Addr) {
	t.Helper()
	Eventually(t, n.Name+" to know what "+holder.Name+" holds", func() error {
		known, err := n.knownHolders()
		if err != nil {
			return err
		}
		for _, addr := range addrs {
			if known[addr] != holder.Name {
				return fmt.Errorf("it gives %s to %q", addr, known[addr])
			}
		}
		return nil
	})
}

// knownHolders reads from the agent's state file who holds each local address.
func (n *Node) knownHolders() (map[netip.Addr]string, error) {
	file, err := os.ReadFile(filepath.Join(n.RunDir, "purelb", n.Name+".json"))
	if err != nil {
		return nil, err
	}
	var state struct {
		Local struct{ Election election.Snapshot }
	}
	if err := json.Unmarshal(file, &state); err != nil {
		return nil, fmt.Errorf("reading its state file: %w", err)
	}
	return state.Local.Election.Memory.Holders, nil
}
