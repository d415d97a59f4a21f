//go:build linux

package host

import (
	"errors"
	"strings"
	"testing"
	"time"

	"purelb/test/lab"
)

func (s site) startProxy(t *testing.T, n *lab.Node, mode string) *lab.Process {
	return n.Start(t, "kube-proxy", "--kubeconfig", s.Kubeconfig, "--proxy-mode="+mode, "--cluster-cidr=10.244.0.0/16,fd00:244::/48",
		// These keep it away from settings of the whole machine.
		"--conntrack-max-per-core=0", "--conntrack-tcp-timeout-established=0", "--conntrack-tcp-timeout-close-wait=0", "--oom-score-adj=0")
}

func TestANodeWhoseProxyDoesNotWork(t *testing.T) {
	t.Parallel()
	s := start(t)
	// Without any kube-proxy, both nodes serve.
	vip, routed := s.serveOn(t, "web", s.b), s.serveRouted(t, "routed", "203.0.113.10")
	lab.Eventually(t, "both nodes to route", s.on(t, routed, s.a, s.b))

	wantHandOver := func(t *testing.T, words string) {
		t.Helper()
		began := time.Now()
		s.waitOnly(t, s.a, vip)
		s.waitOnly(t, s.a, routed)
		t.Logf("handed over after %s", time.Since(began).Round(time.Second))
		s.Client.WaitFetch(t, vip)
		s.waitStatus(t, s.b.Name+": kube-proxy", words)
	}
	// mend starts node-b's kube-proxy, which lasts as long as t.
	mend := func(t *testing.T) *lab.Process {
		t.Helper()
		proxy := s.startProxy(t, s.b, "nftables")
		s.waitOnly(t, s.b, vip)
		lab.Eventually(t, "both nodes to route", s.on(t, routed, s.a, s.b))
		s.waitNoProblem(t)
		return proxy
	}
	s.startProxy(t, s.a, "iptables")
	t.Run("it has not started", func(t *testing.T) {
		wantHandOver(t, "has written no rules")
		s.WaitEvent(t, "web", "AddressMoved", "NoProxy")
		s.CreateService(t, lab.Service{Name: "pinned", Local: true, On: s.Nodes[1:]})
		s.waitOnly(t, s.b, s.WaitAddresses(t, "pinned", 1)[0])
		lab.Eventually(t, "inspect to explain the address that no other node can hold", func() error {
			if text := s.CLI(t, "inspect", "pinned").Stdout; !strings.Contains(text, "kube-proxy does not work on node-b") {
				return errors.New(text)
			}
			return nil
		})
		s.b.Purelb.Restart(t)
		lab.Consistently(t, 3*time.Second, "the restarted agent to take nothing", s.on(t, routed, s.a))
	})
	t.Run("it is stopped, which is harmless until endpoints change", func(t *testing.T) {
		mend(t).Kill(t)
		lab.Consistently(t, 13*time.Second, "nothing to move", s.on(t, vip, s.b))
		s.SetEndpoints(t, "routed", s.a)
		wantHandOver(t, "lag behind")
	})
	t.Run("it hangs, and misses a new Service", func(t *testing.T) {
		proxy := mend(t)
		proxy.Pause(t)
		defer proxy.Kill(t)
		s.CreateService(t, lab.Service{Name: "new"})
		wantHandOver(t, "lag behind")
	})
	t.Run("its rules are gone", func(t *testing.T) {
		mend(t).Kill(t)
		s.b.Run(t, "nft", "delete table ip kube-proxy; delete table ip6 kube-proxy")
		wantHandOver(t, "are gone")
		doctor := s.b.Exec(t, lab.Command{Args: []string{"purelb", "doctor", "--kubeconfig", s.Kubeconfig, "--node-name", s.b.Name}})
		lab.WantText(t, doctor.Stdout, "FAIL kube-proxy", "RulesGone")
	})
}
