// Package agentwatch reports the agents that have stopped. A dead agent cannot say so itself, and nothing else
// shows it at first: its node's kernel answers for its addresses until they lapse.
package agentwatch

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"purelb/internal/base/metric"
	"purelb/internal/base/wake"
	"purelb/internal/kube"
	"purelb/internal/model/marks"
)

const (
	reasonDown = "AgentDown"
	reasonUp   = "AgentUp"
)

// Watcher follows the nodes' Leases for the leading controller.
type Watcher struct {
	cluster *kube.Cluster
	log     *zap.Logger
	down    *prometheus.GaugeVec
}

// New returns a Watcher, and registers its metric.
func New(cluster *kube.Cluster, metrics prometheus.Registerer, log *zap.Logger) *Watcher {
	down := metric.Gauges(metrics, "purelb_controller_agent_down", "1 if the Lease of the node's agent has expired, and 0 while it is renewed.", "node")
	return &Watcher{cluster, log, down}
}

// agent is what is known of one node's agent.
type agent struct {
	heartbeat marks.Heartbeat
	down      bool
}

// Run reports until the term ends. Every Lease gets its whole duration from the start of the term, since an
// outage of the API server, which ends a term, also keeps healthy agents from renewing.
func (w *Watcher) Run(term context.Context) {
	defer w.down.Reset()
	if w.cluster.Leases().Wait(term) != nil || w.cluster.Nodes().Wait(term) != nil {
		return
	}
	agents := map[string]agent{}
	for ok := true; ok; ok = wake.Sleep(term, time.Second) {
		agents = w.check(time.Now(), agents)
	}
}

// check reports what has changed since before, and returns the agents as they are now, by node.
func (w *Watcher) check(now time.Time, before map[string]agent) map[string]agent {
	agents := make(map[string]agent, len(before))
	for _, lease := range w.cluster.Leases().List() {
		name, isAgents := strings.CutPrefix(lease.Name, marks.LeasePrefix)
		node := w.cluster.Nodes().Get(name)
		if !isAgents || node == nil {
			continue
		}
		heartbeat := before[name].heartbeat.Observe(now, lease)
		a := agent{heartbeat, !heartbeat.Alive(now)}
		agents[name] = a
		w.down.WithLabelValues(name).Set(metric.OneIf(a.down))
		ref := kube.Nodes.Ref(node)
		if a.down {
			message := fmt.Sprintf("the agent on %s has stopped renewing its Lease: if it is dead, the node takes over no address, and those that it holds "+
				"lapse; start the agent, run `purelb doctor` there if it is running, or delete the Node if it is gone", name)
			if w.cluster.Events.Warn(kube.FromController, ref, reasonDown, message) {
				w.log.Warn(message, zap.String("reason", reasonDown))
			}
		} else if before[name].down {
			w.cluster.Events.Resolved(ref, reasonDown)
			w.cluster.Events.Normal(kube.FromController, ref, reasonUp, "the agent on "+name+" renews its Lease again")
		}
	}
	for name := range before {
		if _, stays := agents[name]; !stays {
			w.down.DeleteLabelValues(name)
		}
	}
	return agents
}
