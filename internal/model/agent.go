package model

import (
	"regexp"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Agent holds one node's settings, with the defaults applied.
type Agent struct {
	// Object is empty for the built-in defaults.
	Object corev1.ObjectReference
	// Stale is set when this is the object's last good version, in place of a bad one.
	Stale bool
	// LocalPattern is a valid regular expression, or empty for the interfaces with a default route.
	// LocalInterface is its compiled form, or nil. AgentFor sets it, so that unused patterns cost nothing.
	LocalPattern   string
	LocalInterface *regexp.Regexp
	// Interfaces are more interfaces, by exact name.
	Interfaces     []string
	DummyInterface string
	GARP           GARP
	// Local applies to local addresses, and Dummy to remote ones.
	Local, Dummy AddressOptions
	// ProbeInterval is 0 if the Leases alone decide.
	ProbeInterval time.Duration
	// MayHurry lets probes be more frequent where connections are kept. It is set unless the user has chosen an interval.
	MayHurry bool
	// MaxARPRate caps the ARP frames a second on each link; 0 leaves a large failover uncapped.
	MaxARPRate int
	// KeepConnections has stray packets passed to the node that tracks their connection.
	KeepConnections bool
	// Nodes selects the nodes that get these settings.
	Nodes labels.Selector
}

// GARP shapes gratuitous ARP and unsolicited neighbour advertisements.
type GARP struct {
	Enabled                bool
	Count                  int
	InitialDelay, Interval time.Duration
}

// AddressOptions are an address's lifetimes and flags.
type AddressOptions struct {
	// Valid is 0 for a permanent address, and Preferred is then 0 too. A local address with Preferred 0 is deprecated.
	Valid, Preferred time.Duration
	NoPrefixRoute    bool
}

// DefaultAgent returns the settings of a node that no LBNodeAgent selects.
func DefaultAgent() *Agent {
	return &Agent{
		DummyInterface:  "kube-lb0",
		GARP:            GARP{Enabled: true, Count: 3, Interval: 500 * time.Millisecond},
		Local:           AddressOptions{Valid: 300 * time.Second, NoPrefixRoute: true},
		ProbeInterval:   100 * time.Millisecond,
		MayHurry:        true,
		KeepConnections: true,
		Nodes:           labels.Everything(),
	}
}

// AgentFor returns the settings of a node with these labels.
func (c *Config) AgentFor(nodeLabels map[string]string) *Agent {
	for _, a := range c.Agents {
		if a.Nodes.Matches(labels.Set(nodeLabels)) {
			c.compiling.Lock()
			defer c.compiling.Unlock()
			if a.LocalInterface == nil && a.LocalPattern != "" {
				a.LocalInterface = regexp.MustCompile(a.LocalPattern)
			}
			return a
		}
	}
	return DefaultAgent()
}
