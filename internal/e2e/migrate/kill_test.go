//go:build linux

package migrate

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"

	"purelb/internal/lab"
)

// tripwire is a proxy for the API server that holds back the reply to one write, so that its client can be
// killed after the cluster has changed and before it learns of that.
type tripwire struct {
	kubeconfig string
	writesLeft atomic.Int64
	tripped    atomic.Bool
}

func newTripwire(t *testing.T, c *oldCluster) *tripwire {
	t.Helper()
	w := &tripwire{kubeconfig: c.WriteFile(t, "tripwire.yaml", `{current-context: c, contexts: [{name: c, context: {cluster: c}}],
  clusters: [{name: c, cluster: {server: "http://127.0.0.1:8001"}}]}`)}
	server, err := url.Parse(c.REST.Host)
	must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(server)
	proxy.Transport, err = rest.TransportFor(c.REST)
	must(t, err)
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	proxy.ModifyResponse = func(reply *http.Response) error {
		if reply.Request.Method == http.MethodGet || reply.StatusCode >= 300 || w.writesLeft.Add(-1) != 0 {
			return nil
		}
		w.tripped.Store(true)
		<-reply.Request.Context().Done()
		return errors.New("the client was killed")
	}
	listener := c.Control.Listen(t, 8001)
	go func() { _ = http.Serve(listener, proxy) }() // It ends with the lab.
	return w
}

var stepLine = regexp.MustCompile(`(?m)^\[\d+/\d+\] \w+ \w+ \w+`)

// killAfter kills `purelb migrate` after its nth write. It returns the step that it was in, or "" if it finished.
func (w *tripwire) killAfter(t *testing.T, c *oldCluster, n int, args ...string) string {
	t.Helper()
	w.writesLeft.Store(int64(n))
	w.tripped.Store(false)
	process := c.spawn(t, w.kubeconfig, args...)
	lab.Eventually(t, "a write or the end", func() error {
		if process.Running() && !w.tripped.Load() {
			return errors.New(process.Log())
		}
		return nil
	})
	if !w.tripped.Load() {
		if code := process.Wait(t); code != 0 {
			t.Fatalf("status %d: %s", code, process.Log())
		}
		return ""
	}
	process.Kill(t)
	steps := stepLine.FindAllString(process.Log(), -1)
	return steps[len(steps)-1]
}

// TestKilledAfterEachWrite kills the migration, and the rollback, after each of their writes in turn.
// At the first write of each step it also goes back without finishing, and starts the daemons afterwards.
func TestKilledAfterEachWrite(t *testing.T) {
	c := newOldCluster(t, lab.Options{}, false, 50)
	wire, v1, dir := newTripwire(t, c), c.state(t), filepath.Dir(c.WriteFile(t, "backups/.keep", ""))
	migrate := func(name string) []string {
		return []string{"--cluster", "--yes", "--backup", filepath.Join(dir, name)}
	}
	rollback := func(name string) []string { return []string{"--yes", "--rollback", filepath.Join(dir, name)} }
	run := func(t *testing.T, args []string) string {
		return c.CLI(t, append([]string{"migrate"}, args...)...).OK(t)
	}

	run(t, migrate("whole.yaml"))
	v2 := c.state(t)
	c.stopOldAgents(t)
	run(t, rollback("whole.yaml"))
	c.wantState(t, v1)

	steps := map[string]bool{}
	for n, finished := 1, false; !finished; n++ {
		ordered(t)(fmt.Sprint("write ", n), func(t *testing.T) {
			backup := fmt.Sprint(n, ".yaml")
			step := wire.killAfter(t, c, n, migrate(backup)...)
			newStep := step != "" && !steps[step]
			if steps[step] = true; newStep {
				t.Log(step)
				run(t, rollback(backup))
				c.wantState(t, v1)
				wire.killAfter(t, c, n, migrate(backup)...)
			}
			if newStep && strings.Contains(step, "Convert") {
				c.wantRefusal(t, "all")
			}
			run(t, migrate(backup))
			c.wantState(t, v2)
			if newStep {
				c.StartAll(t, "all")
				c.waitAnswering(t, false)
				c.stopPurelb(t)
			}
			c.wantAddresses(t)

			finished = wire.killAfter(t, c, n, rollback(backup)...) == "" && step == ""
			run(t, rollback(backup))
			c.wantState(t, v1)
		})
	}
	if len(steps) < 9 {
		t.Errorf("it was killed only in %v", steps)
	}

	t.Run("an edit before the freeze is not lost", func(t *testing.T) {
		wire.killAfter(t, c, 2, migrate("edit.yaml")...) // Only LBNodeAgents are frozen.
		c.Kubectl(t, "patch", "servicegroups.v1.purelb.io", "routed", "--type=merge", "-p", `{"spec":{"local":{"pool":"172.31.0.1-172.31.0.200"}}}`)
		run(t, migrate("edit.yaml"))
		wantText(t, c.state(t), "172.31.0.1-172.31.0.200")
	})
}
