package read

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"k8s.io/utils/ptr"

	"purelb/crds/purelbv2"
	"purelb/internal/base"
	"purelb/internal/base/safetext"
	"purelb/internal/kinds"
	"purelb/internal/model"
)

// readAgents puts the agents that select some nodes before those that select all, and orders each kind by name.
func (c *builder) readAgents(objects []*purelbv2.LBNodeAgent) {
	agents := slices.DeleteFunc(base.Map(objects, c.readAgent), func(a *model.Agent) bool { return a == nil })
	slices.SortStableFunc(agents, func(a, b *model.Agent) int { return strings.Compare(a.Object.Name, b.Object.Name) })
	selectsAll := func(a *model.Agent) bool { return a.Nodes.Empty() }
	catchAlls := base.Filter(agents, selectsAll)
	c.Agents = append(slices.DeleteFunc(agents, selectsAll), catchAlls...)
	for _, a := range catchAlls[min(1, len(catchAlls)):] {
		err := base.Errorf("give this one a nodeSelector, or delete one of them", "%s also selects every node, and comes first by name", model.Describe(catchAlls[0].Object))
		c.Problems = append(c.Problems, model.NewProblem(a.Object, model.ReasonConflict, "spec.nodeSelector", err))
	}
}

// readAgent returns nil if no version of obj is in force.
func (c *builder) readAgent(obj *purelbv2.LBNodeAgent) *model.Agent {
	k := newChecker(kinds.LBNodeAgents, obj)
	defer c.collect(k)
	if !k.inNamespace(c.Options.Namespace, "an LBNodeAgent") {
		return nil
	}
	if a := k.agent(&obj.Spec); k.ok() {
		return a
	}
	good := readValid(k.quiet(), obj.Status.LastGoodSpec, (*checker).agent)
	if good != nil {
		good.Stale = true
	}
	return good
}

func (k *checker) agent(spec *purelbv2.LBNodeAgentSpec) *model.Agent {
	a := model.DefaultAgent()
	a.Object = k.object
	if spec.NodeSelector != nil {
		a.Nodes = k.selector("spec.nodeSelector", spec.NodeSelector)
	}
	s := ptr.Deref(spec.Local, purelbv2.AgentSettings{})
	k.interfaces(a, &s)
	a.KeepConnections = ptr.Deref(s.KeepConnections, a.KeepConnections)
	if s.GARPConfig != nil {
		k.garp(&a.GARP, s.GARPConfig)
	}
	if s.AddressConfig != nil {
		k.addressOptions("spec.local.addressConfig.localInterface", &a.Local, s.AddressConfig.LocalInterface, true)
		k.addressOptions("spec.local.addressConfig.dummyInterface", &a.Dummy, s.AddressConfig.DummyInterface, false)
	}
	if s.Failover != nil && s.Failover.MaxARPRate != nil {
		a.MaxARPRate = int(*s.Failover.MaxARPRate)
		if a.MaxARPRate < 3 {
			k.fail("spec.local.failover.maxARPRate", "write 3 or more frames a second, or remove it", "%d leaves no room to announce an address", a.MaxARPRate)
		}
	}
	if s.Failover != nil && s.Failover.ProbeInterval != nil {
		text := s.Failover.ProbeInterval.String()
		d, err := time.ParseDuration(text)
		a.ProbeInterval, a.MayHurry = d, false
		if err != nil || (d != 0 && (d < 10*time.Millisecond || d > 10*time.Second)) {
			k.fail("spec.local.failover.probeInterval", `write a duration from "10ms" to "10s", or 0 for no probes`, "%s is not a usable interval", safetext.Quote(text))
		}
	}
	return a
}

func (k *checker) interfaces(a *model.Agent, s *purelbv2.AgentSettings) {
	if s.LocalInterface != "" && s.LocalInterface != "default" {
		a.LocalPattern = s.LocalInterface
		_, err := patternSteps(a.LocalPattern, a.LocalPattern, "a valid pattern", `"default", or a Go regular expression such as "^eth[0-9]+$"`)
		k.check("spec.local.localInterface", err)
	}
	a.DummyInterface = cmp.Or(s.DummyInterface, a.DummyInterface)
	k.check("spec.local.dummyInterface", checkLinkName(a.DummyInterface))
	a.Interfaces = s.Interfaces
	for field, name := range entries("spec.local.interfaces", s.Interfaces) {
		k.check(field, checkLinkName(name))
	}
}

func (k *checker) garp(g *model.GARP, spec *purelbv2.GARPConfig) {
	const path = "spec.local.garpConfig."
	g.Enabled = ptr.Deref(spec.Enabled, true)
	if !ptr.Deref(spec.VerifyBeforeSend, true) {
		k.warn(path+"verifyBeforeSend", "remove it", "false has no effect: announcing an address that a node has lost would send clients nowhere")
	}
	g.Count = int(ptr.Deref(spec.Count, 3))
	if g.Count < 1 || g.Count > 10 {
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

// addressOptions reads spec into o. deprecated makes 0 the default preferred lifetime, in place of the valid one.
func (k *checker) addressOptions(path string, o *model.AddressOptions, spec *purelbv2.AddressOptions, deprecated bool) {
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
	o.Valid = seconds("validLifetime", spec.ValidLifetime, o.Valid)
	if o.Valid != 0 {
		o.Valid = max(o.Valid, time.Minute)
	}
	preferred := seconds("preferredLifetime", spec.PreferredLifetime, o.Valid)
	if o.Valid == 0 && preferred != 0 {
		k.warn(path+".preferredLifetime", "set validLifetime too, or remove it", "%d has no effect on a permanent address", *spec.PreferredLifetime)
	}
	if spec.PreferredLifetime != nil || !deprecated {
		o.Preferred = min(preferred, o.Valid)
	}
	o.NoPrefixRoute = ptr.Deref(spec.NoPrefixRoute, o.NoPrefixRoute)
}
