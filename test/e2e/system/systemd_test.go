//go:build linux && system

package system

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"purelb/test/lab"
)

// machine is a node that systemd has booted.
type machine struct {
	*lab.Node
	pid string
}

// boot starts systemd on a node, which sees the directory files as /files.
func boot(t *testing.T, n *lab.Node, files string) machine {
	t.Helper()
	dir := t.TempDir()
	contain(t, n, []string{"FILES=" + files}, "testdata/systemd.sh", dir)
	m := machine{Node: n}
	lab.Eventually(t, "systemd on "+n.Name, func() error {
		pid, _ := os.ReadFile(filepath.Join(dir, "pid"))
		m.pid = strings.TrimSpace(string(pid))
		// Until the process is systemd, its root is still the machine's, and no command may run there.
		if name, _ := os.ReadFile("/proc/" + m.pid + "/comm"); string(name) != "systemd\n" {
			return fmt.Errorf("process %q is %q", m.pid, name)
		}
		if result := m.try(t, "systemctl is-system-running"); result.Code != 0 {
			return fmt.Errorf("%v", result)
		}
		return nil
	})
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("%v", m.try(t, "journalctl --no-pager --lines 40"))
		}
	})
	return m
}

func (m machine) try(t *testing.T, script string) lab.Result {
	t.Helper()
	return m.Exec(t, lab.Command{Args: []string{"nsenter", "--all", "--target", m.pid, "env", "-i", "PATH=/usr/sbin:/usr/bin", "sh", "-ec", script}})
}

func (m machine) run(t *testing.T, script string) string {
	t.Helper()
	return strings.TrimSpace(m.try(t, script).OK(t))
}

func (m machine) property(t *testing.T, name string) string {
	t.Helper()
	return m.run(t, "systemctl show purelb --value --property "+name)
}

func TestSystemdUnit(t *testing.T) {
	l := lab.New(t, lab.Options{Nodes: 2, KubeProxy: true, Bare: true})
	files := t.TempDir()
	l.Control.Run(t, "cp", built(t, l).file(".deb"), filepath.Join(files, "purelb.deb"))
	l.Control.Run(t, "cp", l.Kubeconfig, filepath.Join(files, "admin.conf"))
	machines := map[*lab.Node]machine{}
	for _, n := range l.Nodes {
		machines[n] = boot(t, n, files)
	}
	onEach := func(t *testing.T, script string) {
		t.Helper()
		for _, m := range machines {
			m.run(t, script)
			m.Purelb.WaitReady(t)
		}
	}

	var addr netip.Addr
	imitateAPIServer(t, l.Nodes[0])
	lab.Step(t, "without a kubeconfig the unit holds only the API server's address", func(t *testing.T) {
		m := machines[l.Nodes[0]]
		m.run(t, "dpkg --install /files/purelb.deb; systemctl start purelb; ! systemctl is-active purelb")
		m.run(t, "echo PURELB_CONTROL_PLANE_ADDRESS="+apiAddress.String()+" >>/etc/purelb/purelb.env; systemctl restart purelb")
		l.WaitHolder(t, apiAddress)
	})
	lab.Step(t, "the package serves a Service", func(t *testing.T) {
		onEach(t, `dpkg --install /files/purelb.deb
			purelb kubeconfig --kubeconfig /files/admin.conf --output /etc/purelb/kubeconfig && systemctl restart purelb
			systemctl is-enabled purelb
			kubectl-purelb version`)
		l.Apply(t, lab.DefaultGroup)
		l.CreateService(t, lab.Service{Name: "web", Families: lab.DualStack})
		addrs := l.WaitAddresses(t, "web", 2)
		for _, addr = range addrs {
			l.Client.WaitFetch(t, addr)
		}
	})
	t.Run("the unit is sound and hardened", func(t *testing.T) {
		m := machines[l.Nodes[0]]
		if out := m.run(t, "systemd-analyze verify --recursive-errors=no purelb.service purelb-handover.service 2>&1"); out != "" {
			t.Errorf("systemd-analyze verify says:\n%s", out)
		}
		t.Log(m.run(t, "systemd-analyze security --offline=true --threshold=30 /usr/lib/systemd/system/purelb.service >/tmp/score; tail -1 /tmp/score"))
		if log := m.run(t, "journalctl --unit purelb"); strings.Contains(log, "not permitted") || strings.Contains(log, "denied") {
			t.Errorf("the hardening gets in the way:\n%s", log)
		}
	})
	t.Run("another user's agent waits for the unit's", func(t *testing.T) {
		machines[l.Nodes[0]].run(t, `timeout 60 purelb agent --kubeconfig /files/admin.conf --state-dir /run/second --metrics-address off >/tmp/second 2>&1 &
			until grep -qs 'another agent is running' /tmp/second; do kill -0 $!; sleep 0.1; done
			kill $!; wait`)
	})
	t.Run("a restart and an upgrade break no connection", func(t *testing.T) {
		for _, script := range []string{"systemctl restart purelb", "dpkg --install /files/purelb.deb"} {
			before := machines[l.Nodes[0]].property(t, "MainPID")
			undisturbed(t, l, addr, func() { onEach(t, script) })
			if machines[l.Nodes[0]].property(t, "MainPID") == before {
				t.Errorf("%q did not restart purelb", script)
			}
		}
	})
	t.Run("a restart needs no API server", func(t *testing.T) {
		l.CutAPI(t, lab.Hosts(l.Nodes...)...)
		defer l.HealAPI(t)
		undisturbed(t, l, addr, func() { machines[l.WaitHolder(t, addr)].run(t, "systemctl restart purelb") })
	})
	t.Run("the watchdog restarts a frozen process, and only that", func(t *testing.T) {
		m := machines[l.WaitHolder(t, addr)]
		m.run(t, `mkdir /etc/systemd/system/purelb.service.d
			printf '[Service]\nWatchdogSec=3\n' >/etc/systemd/system/purelb.service.d/quick.conf
			systemctl daemon-reload && systemctl restart purelb`)
		restarts := func(want string) func() error {
			return func() error {
				if got := m.property(t, "NRestarts"); got != want {
					return fmt.Errorf("it was restarted %s times", got)
				}
				return nil
			}
		}
		lab.Consistently(t, 5*time.Second, "a healthy process", restarts("0"))
		undisturbed(t, l, addr, func() {
			m.run(t, "systemctl kill --kill-who=main --signal=STOP purelb")
			lab.Eventually(t, "a restart", restarts("1"))
			m.Purelb.WaitReady(t)
		})
	})
	t.Run("a k3s that never finishes starting holds up no restart", func(t *testing.T) {
		m := machines[l.WaitHolder(t, addr)]
		m.run(t, `printf '[Service]\nType=notify\nTimeoutStartSec=0\nExecStart=/bin/sleep infinity\n' >/etc/systemd/system/k3s.service
			systemctl daemon-reload && systemctl stop purelb-handover && systemctl start --no-block k3s
			timeout 30 systemctl restart purelb
			test "$(systemctl is-active k3s)" = activating
			systemctl stop k3s`)
		m.Purelb.WaitReady(t)
	})
	lab.Step(t, "a shutdown hands over before Kubernetes and the network go", func(t *testing.T) {
		holder := l.WaitHolder(t, addr)
		// This k3s takes the link with it, so a hand-over that came later would find the holder silent.
		machines[holder].run(t, `printf '[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=/bin/true\nExecStop=/usr/bin/env ip link set eth0 down\n' >/etc/systemd/system/k3s.service
			systemctl daemon-reload && systemctl start k3s && systemctl is-active purelb-handover`)
		machines[holder].run(t, "systemctl start --job-mode=replace-irreversibly shutdown.target")
		l.LAN.WaitUnanswered(t, holder.IPv4)
		l.WaitHolder(t, addr, holder)
		l.Client.WaitFetch(t, addr)
		// Had the link gone first, the cause would be the holder's silence.
		t.Log(l.WaitEvent(t, "web", "AddressMoved", addr.String(), "Drained").Message)
	})
	t.Run("removing the package leaves nothing", func(t *testing.T) {
		m := machines[l.WaitHolder(t, addr)]
		m.run(t, "dpkg --purge purelb; test ! -e /etc/purelb; test ! -L /run/purelb; test ! -e /run/private/purelb; "+
			"test ! -L /etc/systemd/system/multi-user.target.wants/purelb.service")
		if tables := m.Run(t, "nft", "list", "tables"); m.Has(t, addr) || strings.Contains(tables, "purelb") {
			t.Errorf("left behind: the addresses %v and the tables\n%s", m.Addresses(t), tables)
		}
	})
}
