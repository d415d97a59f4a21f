package model

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"purelb/crds/purelbv2"
	"purelb/internal/base"
	"purelb/internal/base/safetext"
	"purelb/internal/kinds"
)

// Agent holds one node's settings, with the defaults applied.
type Agent struct {
	// Object is empty for the built-in defaults.
	Object corev1.ObjectReference
	// Stale is set when this is the object's last good version, in place of a bad one.
	Stale bool
	// LocalInterface is nil for the interfaces with a default route.
	LocalInterface *regexp.Regexp
	// Interfaces are more interfaces, by exact name.
	Interfaces     []string
	DummyInterface string
	GARP           GARP
	// Local applies to local addresses, and Dummy to remote ones.
	Local, Dummy AddressOptions
	// ProbeInterval is 0 if the Leases alone decide.
	ProbeInterval time.Duration

	nodes labels.Selector
}

// GARP shapes gratuitous ARP and unsolicited neighbour advertisements.
type GARP struct {
	Enabled                bool
	Count                  int
	InitialDelay, Interval time.Duration
}

// AddressOptions are an address's lifetimes and flags.
type AddressOptions struct {
	// Valid is 0 for a permanent address, and Preferred is then without meaning.
	Valid, Preferred time.Duration
	NoPrefixRoute    bool
}

// DefaultAgent returns the settings of a node that no LBNodeAgent selects.
func DefaultAgent() *Agent {
	return &Agent{
		DummyInterface: "kube-lb0",
		GARP:           GARP{Enabled: true, Count: 3, Interval: 500 * time.Millisecond},
		Local:          AddressOptions{Valid: 300 * time.Second, Preferred: 300 * time.Second, NoPrefixRoute: true},
		ProbeInterval:  100 * time.Millisecond,
		nodes:          labels.Everything(),
	}
}

// AgentFor returns the settings of a node with these labels.
func (c *Config) AgentFor(nodeLabels map[string]string) *Agent {
	for _, a := range c.agents {
		if a.nodes.Matches(labels.Set(nodeLabels)) {
			return a
		}
	}
	return DefaultAgent()
}

func (c *Config) readAgents(objects []*purelbv2.LBNodeAgent) {
	for _, obj := range objects {
		k := newChecker(kinds.LBNodeAgents, obj)
		inScope := k.inNamespace(c.Options.Namespace, "an LBNodeAgent")
		a := k.agent(&obj.Spec)
		c.Problems = append(c.Problems, k.problems...)
		if good := obj.Status.LastGoodSpec; a == nil && inScope && good != nil {
			if a = (&checker{object: k.object}).agent(good); a != nil {
				a.Stale = true
			}
		}
		if a != nil {
			c.agents = append(c.agents, a)
		}
	}
	catchAll := func(a *Agent) int {
		if a.nodes.Empty() {
			return 1
		}
		return 0
	}
	slices.SortStableFunc(c.agents, func(a, b *Agent) int {
		return cmp.Or(catchAll(a)-catchAll(b), strings.Compare(a.Object.Name, b.Object.Name))
	})
	if first := slices.IndexFunc(c.agents, func(a *Agent) bool { return a.nodes.Empty() }); first >= 0 {
		for _, a := range c.agents[first+1:] {
			c.Problems = append(c.Problems, Problem{
				Object: a.Object, Reason: ReasonConflict,
				Problem: base.Problem{
					Field:   "spec.nodeSelector",
					Message: Describe(c.agents[first].Object) + " also selects every node, and comes first by name",
					Fix:     "give this one a nodeSelector, or delete one of them",
				},
			})
		}
	}
}

// agent returns nil if spec has an error.
func (k *checker) agent(spec *purelbv2.LBNodeAgentSpec) *Agent {
	a := DefaultAgent()
	a.Object = k.object
	if spec.NodeSelector != nil {
		a.nodes = k.selector("spec.nodeSelector", spec.NodeSelector)
	}
	s := ptr.Deref(spec.Local, purelbv2.AgentSettings{})
	k.interfaces(a, &s)
	if s.GARPConfig != nil {
		k.garp(&a.GARP, s.GARPConfig)
	}
	if s.AddressConfig != nil {
		k.addressOptions("spec.local.addressConfig.localInterface", &a.Local, s.AddressConfig.LocalInterface)
		k.addressOptions("spec.local.addressConfig.dummyInterface", &a.Dummy, s.AddressConfig.DummyInterface)
	}
	if s.Failover != nil && s.Failover.ProbeInterval != nil {
		text := s.Failover.ProbeInterval.String()
		d, err := time.ParseDuration(text)
		if a.ProbeInterval = d; err != nil || (d != 0 && (d < 10*time.Millisecond || d > 10*time.Second)) {
			k.fail("spec.local.failover.probeInterval", `write a duration from "10ms" to "10s", or 0 for no probes`, "%s is not a usable interval", safetext.Quote(text))
		}
	}
	if !k.ok() {
		return nil
	}
	return a
}

// selector matches nothing if spec has an error.
func (k *checker) selector(field string, spec *metav1.LabelSelector) labels.Selector {
	sel, err := metav1.LabelSelectorAsSelector(spec)
	if err != nil {
		k.fail(field, "use label keys and values, with the operators In, NotIn, Exists or DoesNotExist", "%s", safetext.Excerpt(err.Error()))
		return labels.Nothing()
	}
	return sel
}

func (k *checker) interfaces(a *Agent, s *purelbv2.AgentSettings) {
	if s.LocalInterface != "" && s.LocalInterface != "default" {
		var err error
		if a.LocalInterface, err = regexp.Compile(s.LocalInterface); err != nil {
			k.fail("spec.local.localInterface", `write "default", or a Go regular expression such as "^eth[0-9]+$"`, "%s is not a valid pattern", safetext.Quote(s.LocalInterface))
		}
	}
	a.DummyInterface = cmp.Or(s.DummyInterface, a.DummyInterface)
	k.check("spec.local.dummyInterface", checkLinkName(a.DummyInterface))
	a.Interfaces = s.Interfaces
	for i, name := range s.Interfaces {
		k.check(fmt.Sprintf("spec.local.interfaces[%d]", i), checkLinkName(name))
	}
}

func checkLinkName(name string) error {
	forbidden := func(r rune) bool { return r <= ' ' || strings.ContainsRune("/:%*\x7f", r) }
	if name == "" || name == "." || name == ".." || len(name) > 15 || strings.ContainsFunc(name, forbidden) {
		return base.Errorf("write the exact name that `ip link` shows, of 15 characters at most", "%s is not an interface name", safetext.Quote(name))
	}
	return nil
}

func (k *checker) garp(g *GARP, spec *purelbv2.GARPConfig) {
	const path = "spec.local.garpConfig."
	g.Enabled = ptr.Deref(spec.Enabled, true)
	if !ptr.Deref(spec.VerifyBeforeSend, true) {
		k.warn(path+"verifyBeforeSend", "remove it", "false has no effect: announcing an address that a node has lost would send clients nowhere")
	}
	if g.Count = int(ptr.Deref(spec.Count, 3)); g.Count < 1 || g.Count > 10 {
		k.fail(path+"count", "write 1 to 10", "%d is out of range", g.Count)
	}
	// PureLB stored bad text here and used the default. Refusing such an object on a takeover would
	// also lose its choice of interface.
	duration := func(field, text string, into *time.Duration) {
		if d, err := time.ParseDuration(text); err == nil && d >= 0 {
			*into = d
		} else if text != "" {
			k.warn(path+field, `write a duration such as "500ms"`, "%s is not a duration, so %s is used", safetext.Quote(text), *into)
		}
	}
	duration("initialDelay", spec.InitialDelay, &g.InitialDelay)
	duration("interval", spec.Interval, &g.Interval)
}

func (k *checker) addressOptions(path string, o *AddressOptions, spec *purelbv2.AddressOptions) {
	if spec == nil {
		return
	}
	seconds := func(field string, value *int64, fallback time.Duration) time.Duration {
		if value == nil {
			return fallback
		}
		if *value < 0 || *value > 1<<31-1 {
			k.fail(path+"."+field, "write 0 to 2147483647 seconds", "%d is out of range", *value)
		}
		return time.Duration(*value) * time.Second
	}
	if o.Valid = seconds("validLifetime", spec.ValidLifetime, o.Valid); o.Valid != 0 {
		o.Valid = max(o.Valid, time.Minute)
	}
	preferred := seconds("preferredLifetime", spec.PreferredLifetime, o.Valid)
	if o.Valid == 0 && preferred != 0 {
		k.warn(path+".preferredLifetime", "set validLifetime too, or remove it", "%d has no effect on a permanent address", *spec.PreferredLifetime)
	}
	o.Preferred = min(preferred, o.Valid)
	o.NoPrefixRoute = ptr.Deref(spec.NoPrefixRoute, o.NoPrefixRoute)
}
