//go:build linux

// Package rules tests the agent's nftables rules beside a real kube-proxy in both its modes: the filter on service
// addresses, hostPorts, and the rings that keep connections through a move.
package rules

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"purelb/test/lab"
)

func TestMain(m *testing.M) {
	lab.Main(m, append(lab.IPTables, "portmap", "bird")...)
}

// moveTo drains every other node, and waits until the node holds the addresses.
func moveTo(t *testing.T, l *lab.Lab, node *lab.Node, addrs ...netip.Addr) {
	t.Helper()
	l.CLI(t, "undrain", node.Name).OK(t)
	for _, other := range l.Others(node) {
		l.CLI(t, "drain", other.Name, "--timeout=0").OK(t)
	}
	waitHeldBy(t, l, node, addrs...)
}

func waitHeldBy(t *testing.T, l *lab.Lab, node *lab.Node, addrs ...netip.Addr) {
	t.Helper()
	for _, addr := range addrs {
		l.WaitHolder(t, addr, l.Others(node)...)
	}
}

// waitStatus waits until `purelb status` has the words, or lacks them.
func waitStatus(t *testing.T, l *lab.Lab, has bool, words string) {
	t.Helper()
	lab.Eventually(t, fmt.Sprintf("status to say %q: %t", words, has), func() error {
		if out := l.CLI(t, "status").Stdout; strings.Contains(out, words) != has {
			return fmt.Errorf("it says:\n%s", out)
		}
		return nil
	})
}
