//go:build linux

package migrate

import (
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"

	"purelb/test/lab"
)

// tripwire is a proxy for the API server that holds back the reply to one write, so that its client can be
// killed after the cluster has changed and before it learns of that.
type tripwire struct {
	kubeconfig string
	// trips is asked about each write that succeeded, such as "PUT /api/v1/...".
	trips   atomic.Pointer[func(write string) bool]
	tripped atomic.Bool
}

func newTripwire(t *testing.T, c *oldCluster) *tripwire {
	t.Helper()
	w := &tripwire{kubeconfig: c.WriteFile(t, "tripwire.yaml", `{current-context: c, contexts: [{name: c, context: {cluster: c}}],
  clusters: [{name: c, cluster: {server: "http://127.0.0.1:8001"}}]}`)}
	server, err := url.Parse(c.REST.Host)
	lab.Must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(server)
	proxy.Transport, err = rest.TransportFor(c.REST)
	lab.Must(t, err)
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	proxy.ModifyResponse = func(reply *http.Response) error {
		if reply.Request.Method == http.MethodGet || reply.StatusCode >= 300 || !(*w.trips.Load())(reply.Request.Method+" "+reply.Request.URL.Path) {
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

// stepLine leaves out the paths and names, which vary.
var stepLine = regexp.MustCompile(`(?m)^\[\d+/\d+\] ([^/;\n]+)`)

// killAt kills `purelb migrate` after the first write that at accepts. It returns the step that it was in,
// or "" if it finished.
func (w *tripwire) killAt(t *testing.T, c *oldCluster, at func(step, write string) bool, args ...string) string {
	t.Helper()
	var mu sync.Mutex // Guards process, step and whatever at keeps.
	var process *lab.Process
	var step string
	w.tripped.Store(false)
	w.trips.Store(new(func(write string) bool {
		mu.Lock()
		defer mu.Unlock()
		steps := stepLine.FindAllStringSubmatch(process.Log(), -1)
		step = steps[len(steps)-1][1]
		return at(step, write)
	}))
	mu.Lock()
	process = c.spawn(t, w.kubeconfig, args...)
	mu.Unlock()
	lab.Eventually(t, "a write or the end", func() error {
		if process.Running() && !w.tripped.Load() {
			return errors.New(process.Log())
		}
		return nil
	})
	if w.tripped.Load() {
		process.Kill(t)
	} else if code := process.Wait(t); code != 0 {
		t.Fatalf("status %d: %s", code, process.Log())
	}
	mu.Lock()
	defer mu.Unlock()
	if !w.tripped.Load() {
		return ""
	}
	return step
}

// killThroughout runs a command until it finishes, and kills each run at the first write that no earlier
// run was killed at. It calls each after the first kill in a step, and returns those steps.
func (w *tripwire) killThroughout(t *testing.T, c *oldCluster, each func(step string), args ...string) []string {
	t.Helper()
	seen := map[[2]string]bool{}
	isNew := func(step, write string) bool {
		if strings.HasPrefix(step, "Restore what was deleted") {
			write = "" // These writes are all alike, and a run that gets this far has swapped the CRDs again.
		}
		known := seen[[2]string{step, write}]
		seen[[2]string{step, write}] = true
		return !known
	}
	var steps []string
	for {
		step := w.killAt(t, c, isNew, args...)
		if step == "" {
			return steps
		}
		if !slices.Contains(steps, step) {
			steps = append(steps, step)
			each(step)
		}
	}
}

func TestKilled(t *testing.T) {
	t.Parallel()
	c := newOldCluster(t, lab.Options{}, false, 50)
	wire, v1, dir := newTripwire(t, c), c.state(t), filepath.Dir(c.WriteFile(t, "backups/.keep", ""))
	migrate := func(name string) []string {
		return []string{"--cluster", "--yes", "--backup", filepath.Join(dir, name)}
	}
	rollback := func(name string) []string { return []string{"--yes", "--rollback", filepath.Join(dir, name)} }
	run := func(t *testing.T, args []string) string {
		return c.CLI(t, append([]string{"migrate"}, args...)...).OK(t)
	}
	killIn := func(t *testing.T, prefix string, args []string) {
		if wire.killAt(t, c, func(step, _ string) bool { return strings.HasPrefix(step, prefix) }, args...) == "" {
			t.Fatalf("no step %q wrote anything", prefix)
		}
	}

	run(t, migrate("whole.yaml"))
	v2 := c.state(t)
	run(t, rollback("whole.yaml"))
	c.wantState(t, v1)

	// fromV1 runs a subtest that starts on the v1 cluster. After a failure it rolls back, so that the next one can run.
	fromV1 := func(name string, subtest func(*testing.T)) {
		if !t.Run(name, subtest) {
			run(t, rollback("whole.yaml"))
		}
	}
	var steps []string
	migrateThroughKills := func(t *testing.T) {
		steps = wire.killThroughout(t, c, func(step string) {
			if strings.HasPrefix(step, "Convert") {
				c.wantRefusal(t, "all")
			}
		}, migrate("chain.yaml")...)
		if len(steps) != 8 {
			t.Errorf("it was killed in %q", steps)
		}
		c.wantState(t, v2)
		c.stopOldAgents(t)
		c.StartAll(t, "all")
		c.waitAnswering(t, false)
		c.StopAll(t)
		c.wantAddresses(t)
	}
	rollBackThroughKills := func(t *testing.T) {
		// This backup was taken by a run that found a CRD frozen.
		steps := wire.killThroughout(t, c, func(step string) {
			if step == "Restore the v1 objects" {
				c.wantRefusal(t, "all")
				c.wantFailure(t, []string{"migrate", "--cluster", "--yes"}, "a rollback was interrupted")
			}
		}, rollback("chain-4.yaml")...)
		if len(steps) != 5 {
			t.Errorf("it was killed in %q", steps)
		}
		c.wantState(t, v1)
		c.wantAddresses(t)
	}
	fromV1("there and back", func(t *testing.T) {
		lab.Step(t, "a migration goes on after each write", migrateThroughKills)
		t.Run("a rollback goes on after each write", rollBackThroughKills)
	})

	for _, name := range steps {
		fromV1("a rollback from "+name, func(t *testing.T) {
			killIn(t, name, migrate(name+".yaml"))
			run(t, rollback(name+".yaml"))
			c.wantState(t, v1)
			c.wantAddresses(t)
		})
	}

	fromV1("CRDs that were deleted or put back by hand lose nothing", func(t *testing.T) {
		killIn(t, "Convert", migrate("hand.yaml"))
		c.Kubectl(t, "delete", "crd", "servicegroups.purelb.io", "lbnodeagents.purelb.io")
		c.Apply(t, lab.ReadFile(t, "testdata/crds-v1.yaml"))
		c.applyObjects(t, lab.ReadFile(t, "testdata/objects-v1.yaml"))
		killIn(t, "Convert", migrate("hand.yaml"))
		c.Kubectl(t, "delete", "crd", "servicegroups.purelb.io")
		run(t, migrate("hand.yaml"))
		c.wantState(t, v2)
		run(t, rollback("hand.yaml"))
	})

	fromV1("an edit before the freeze is not lost", func(t *testing.T) {
		killIn(t, "Stop serving", migrate("edit.yaml")) // Only LBNodeAgents are frozen.
		c.Kubectl(t, "patch", "servicegroups.v1.purelb.io", "routed", "--type=merge", "-p", `{"spec":{"local":{"pool":"172.31.0.1-172.31.0.200"}}}`)
		run(t, migrate("edit.yaml"))
		lab.WantText(t, c.state(t), "172.31.0.1-172.31.0.200")
	})
}
