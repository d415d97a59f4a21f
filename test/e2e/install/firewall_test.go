//go:build linux

package install

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"purelb/test/lab"
)

// Without kube-proxy a Service's packets reach the input hook, as they do under IPVS, so one listener on a
// Service's port and one on SSH's show what the table lets through.
func TestProtectHostPorts(t *testing.T) {
	l := lab.New(t, lab.Options{Nodes: 1})
	node := l.Nodes[0]
	node.Listen(t, 22)
	node.Listen(t, 80)
	node.Nft(t, "table inet other { chain input { type filter hook input priority 0; }; }")
	node.Purelb.Start(t, "all", "--protect-host-ports")
	l.Apply(t, lab.DefaultGroup)
	l.CreateService(t, lab.Service{Name: "web", Families: lab.DualStack})
	vips := l.WaitAddresses(t, "web", 2)

	expect := func(t *testing.T, port uint16, open bool, addrs ...netip.Addr) {
		t.Helper()
		for _, addr := range addrs {
			to := netip.AddrPortFrom(addr, port).String()
			lab.Eventually(t, fmt.Sprintf("%s to be open: %v", to, open), func() error {
				ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
				defer cancel()
				conn, err := l.Client.Dial(ctx, "tcp", to)
				if err == nil {
					conn.Close()
				}
				if (err == nil) != open {
					return fmt.Errorf("connecting gives the error %w", err)
				}
				return nil
			})
		}
	}
	tables := func(t *testing.T) string { return node.Run(t, "nft", "list", "tables") }

	t.Run("only the Service's ports answer", func(t *testing.T) {
		expect(t, 80, true, vips...)
		expect(t, 22, false, vips...)
		expect(t, 22, true, node.IPv4, node.IPv6)
		for _, vip := range vips {
			l.Client.Ping(t, vip)
		}
		want := fmt.Sprintf("%s . tcp . 80", vips[1])
		if rules := node.Run(t, "nft", "list", "table", "inet", "purelb"); !strings.Contains(rules, want) {
			t.Errorf("nft does not list %q:\n%s", want, rules)
		}
	})
	t.Run("the ports follow the Service", func(t *testing.T) {
		l.EditService(t, "web", func(s *corev1.Service) { s.Spec.Ports[0].Port = 22 })
		expect(t, 22, true, vips...)
		expect(t, 80, false, vips...)
	})
	t.Run("a deleted table comes back", func(t *testing.T) {
		node.Nft(t, "delete table inet purelb")
		expect(t, 80, false, vips...)
	})
	t.Run("a restart without the API server opens nothing", func(t *testing.T) {
		l.StopAPI(t)
		defer l.StartAPI(t)
		node.Purelb.Stop(t)
		node.Purelb.Start(t)
		node.Purelb.WaitLog(t, "cannot reach the API server")
		expect(t, 22, true, vips...)
		expect(t, 80, false, vips...)
	})
	t.Run("switching it off removes only our table", func(t *testing.T) {
		node.Purelb.Restart(t, "all")
		expect(t, 80, true, vips...)
		if got := tables(t); got != "table inet other\n" {
			t.Errorf("the tables are:\n%s", got)
		}
	})
	t.Run("so does cleanup", func(t *testing.T) {
		node.Purelb.Restart(t, "all", "--protect-host-ports")
		node.Purelb.Stop(t)
		if !strings.Contains(tables(t), "purelb") {
			t.Error("the table went with the process, though the addresses stay")
		}
		node.Run(t, "purelb", "cleanup")
		if got := tables(t); got != "table inet other\n" {
			t.Errorf("the tables are:\n%s", got)
		}
	})
}
