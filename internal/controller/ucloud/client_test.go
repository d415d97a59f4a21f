package ucloud

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	corev1 "k8s.io/api/core/v1"

	"purelb/test/ulbsim"
)

// setEnv restarts the controller with some of its environment changed.
func (w *world) setEnv(changes values) {
	old := w.opts.Getenv
	w.opts.Getenv = func(key string) string {
		if value, ok := changes[key]; ok {
			return value
		}
		return old(key)
	}
	w.restart()
}

func TestSettingsComeFromEnvironmentSecretAndConfigMap(t *testing.T) {
	w := parallelWorld(t)
	configMap := values(ulbsim.Settings(w.opts.Getenv(keyEndpoint)))
	configMap[keyPrivate], configMap[keyRegion] = "loses", "loses"
	w.opts.Secret, w.opts.ConfigMap = "ns/keys", "kube-system/uk8sconfig"
	w.opts.Getenv = func(key string) string { return values{keyRegion: ulbsim.Region}[key] }
	w.restart()
	w.create("web", nil)
	want(t, "the pass fails", w.pass("web") != nil, true)
	w.wantEvent(reasonFailed, "no Secret ns/keys")

	w.sources = map[string]values{"ns/keys": {keyPrivate: "old", keyRegion: "loses"}, w.opts.ConfigMap: configMap}
	want(t, "code with a wrong key", codeOf(w.pass("web")), 171)
	w.sources["ns/keys"][keyPrivate] = ulbsim.PrivateKey + "\n"
	w.advance(settingsLife)
	w.sync("web")

	clear(w.sources)
	w.advance(settingsLife)
	w.wantQuiet("web")
}

func TestThereIsNoDefaultEndpoint(t *testing.T) {
	w := parallelWorld(t)
	noDial := func() {
		w.ctl.gateway.transport.DialContext = func(_ context.Context, _, address string) (net.Conn, error) {
			t.Errorf("tried to reach %s", address)
			return nil, errors.ErrUnsupported
		}
	}
	w.opts.ConfigMap = "kube-system/uk8sconfig"
	w.setEnv(values{keyEndpoint: ""})
	noDial()
	w.create("web", nil)
	want(t, "the pass fails", w.pass("web") != nil, true)
	w.wantEvent(reasonFailed, "no value for "+keyEndpoint)

	// Nor does the SDK supply one, should that check ever be passed by.
	_, err := (&cloud{settings: settings{privateKey: "key"}, gateway: w.ctl.gateway}).balancers(w.ctx)
	want(t, "the call fails", err != nil, true)
}

func TestBadSettingsAreRefusedAtStart(t *testing.T) {
	for _, c := range []struct{ key, value, secret, words string }{
		{keyEndpoint, "", "", "no value for " + keyEndpoint},
		{keyEndpoint, "localhost", "", "not a plain URL"},
		{keyEndpoint, "http://user:" + ulbsim.PrivateKey + "@localhost", "", "not a plain URL"},
		{keyEndpoint, "http://localhost/?a=b", "", "not a plain URL"},
		{keyCluster, ulbsim.PrivateKey, "", "not a cluster ID"},
		{keyRegion, ulbsim.Region, "keys", "NAMESPACE/NAME"},
	} {
		env := ulbsim.Settings("http://localhost")
		maps.Copy(env, values{c.key: c.value})
		_, err := New(Options{Getenv: func(key string) string { return env[key] }, Secret: c.secret, Metrics: prometheus.NewRegistry()})
		if err == nil || !strings.Contains(err.Error(), c.words) || strings.Contains(err.Error(), ulbsim.PrivateKey) {
			t.Errorf("%s=%q: got %v, want %q and no key", c.key, c.value, err, c.words)
		}
	}
}

func TestRedirectIsNotFollowed(t *testing.T) {
	w := parallelWorld(t)
	front := httptest.NewServer(http.RedirectHandler(w.opts.Getenv(keyEndpoint), http.StatusTemporaryRedirect))
	defer front.Close()
	w.setEnv(values{keyEndpoint: front.URL})
	w.create("web", nil)
	want(t, "the pass fails", w.pass("web") != nil, true)
	w.wantEvent(reasonFailed, "status 307")
	want(t, "calls behind the redirect", len(w.sim.TakeCalls()), 0)
}

func TestPrivateKeyReachesNoLogOrEvent(t *testing.T) {
	w := parallelWorld(t)
	core, logs := observer.New(zap.DebugLevel)
	w.opts.Log = zap.New(core)
	w.restart()
	w.create("web", nil)
	for _, fault := range []ulbsim.Fault{{Code: 171, Message: "signed \x1b[2J with " + ulbsim.PrivateKey}, {Body: `"RetCode" ` + ulbsim.PrivateKey}} {
		w.failOnce("DescribeULBSimple", fault)
		want(t, "the pass fails", w.pass("web") != nil, true)
	}
	w.sync("web")
	want(t, "Events with the key cut out", len(w.eventsWith("[private key]")), 2)
	all := fmt.Sprint(w.eventsWith(""), w.get("web"), w.sim.TakeCalls())
	for _, entry := range logs.All() {
		all += fmt.Sprint(entry.Message, entry.ContextMap())
	}
	if strings.Contains(all, ulbsim.PrivateKey) || strings.Contains(all, "\x1b") {
		t.Errorf("the key or an escape is in %q", all)
	}
}

func TestThrottlingPausesEveryService(t *testing.T) {
	w := parallelWorld(t)
	w.timing.retry = 10 * time.Millisecond
	w.restart()
	w.create("a", nil)
	w.create("b", nil)
	w.failAlways("DescribeULBSimple", ulbsim.Fault{Code: codeThrottled})
	start := time.Now()
	for _, name := range []string{"a", "b", "a", "b"} {
		want(t, "code", codeOf(w.pass(name)), codeThrottled)
	}
	if took, least := time.Since(start), (1+2+4)*w.timing.retry; took < least {
		t.Errorf("four throttled calls took %s, want pauses of %s in all", took, least)
	}
	want(t, "metric", testutil.ToFloat64(w.ctl.gateway.calls.WithLabelValues("DescribeULBSimple", "throttled")), 4)
	want(t, "failing", testutil.ToFloat64(w.ctl.failing), 2)
	w.sim.Inject(nil)
	w.sync("a")
	want(t, "the pause afterwards", w.ctl.gateway.pause, 0)
	want(t, "failing afterwards", testutil.ToFloat64(w.ctl.failing), 1)
}

func TestSearchReadsEveryPage(t *testing.T) {
	t.Parallel()
	for _, annotations := range []ann{nil, asALB} {
		w := newWorld(t)
		w.serve("web", annotations)
		w.edit("web", func(svc *corev1.Service) { svc.Annotations, svc.Status = ann{}, corev1.ServiceStatus{} })
		w.annotate("web", annotations)
		w.sim.Console(func(c *ulbsim.Cloud) {
			c.PageLimit, c.EIPs[0].BoundTo = 3, ""
			for range 10 { // The newest are listed first.
				c.AddBalancer(ulbsim.Balancer{Kind: c.Balancers[0].Kind})
				c.AddEIP(ulbsim.EIP{})
			}
		})
		w.sync("web")
		w.wantCounts(11, 11)
	}
}

func TestShiftingPagesAreNoCompleteListing(t *testing.T) {
	type page struct {
		items string
		total int
	}
	for name, c := range map[string]struct {
		pages    []page
		complete bool
	}{
		"steady":          {[]page{{"a b", 3}, {"c", 3}}, true},
		"empty":           {[]page{{"", 0}}, true},
		"reordered":       {[]page{{"a b", 3}, {"a", 3}}, false},
		"one was deleted": {[]page{{"a b", 4}, {"d", 3}}, false},
		"ends early":      {[]page{{"a b", 3}, {"", 3}}, false},
		"endless":         {[]page{{"a", maxListed + 1}}, false},
	} {
		_, err := listAll("List", func(id string) string { return id }, func(string, int) ([]string, int, error) {
			p := c.pages[0]
			c.pages = c.pages[1:]
			return strings.Fields(p.items), p.total, nil
		})
		want(t, name+" is complete", err == nil, c.complete)
	}
}
