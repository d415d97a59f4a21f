//go:build linux

package failover_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/kube"
	"purelb/test/lab"
)

// trouble is how one kind of trouble must show.
type trouble struct {
	// code is that of the finding of `status` and `inspect`, and reason that of the Event.
	code, reason string
	// metric must be above 0 on some node. An alert that ships must use it.
	metric string
}

// wantReported waits until the trouble, which afflicts a Service, shows in every place, and names its cause.
func (c *cluster) wantReported(t *testing.T, want trouble, service string, cause ...string) {
	t.Helper()
	lab.Eventually(t, want.metric+" to rise", func() error {
		if c.sumOf(t, want.metric) == 0 {
			return fmt.Errorf("it is 0")
		}
		return nil
	})
	lab.WantText(t, lab.ReadFile(t, lab.Root(t)+"/deploy/chart/files/alerts.yaml"), want.metric)
	says := func(text string, words ...string) bool {
		return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) })
	}
	for _, command := range [][]string{{"status"}, {"inspect", service}} {
		lab.Eventually(t, fmt.Sprintf("%v to fail with %s and %q", command, want.code, cause), func() error {
			if r := c.CLI(t, append(command, "-o", "json")...); r.Code != 1 || !says(r.Stdout, `"`+want.code+`"`) || !says(r.Stdout, cause...) {
				return fmt.Errorf("got %s", r)
			}
			return nil
		})
	}
	lab.Eventually(t, "the Event "+want.reason, func() error {
		events, err := kube.Events.In(c.Kube, "").Where("reason=" + want.reason).List(t.Context())
		if err == nil && !slices.ContainsFunc(events, func(e *corev1.Event) bool { return e.Type == corev1.EventTypeWarning && says(e.Message, cause...) }) {
			err = fmt.Errorf("there are only %v", events)
		}
		return err
	})
}

// wantCleared waits until the trouble's metric is 0 and `status` is content.
func (c *cluster) wantCleared(t *testing.T, was trouble) {
	t.Helper()
	lab.Eventually(t, "the report to end", func() error {
		if sum := c.sumOf(t, was.metric); sum != 0 {
			return fmt.Errorf("%s is %v", was.metric, sum)
		}
		if r := c.CLI(t, "status"); r.Code != 0 {
			return fmt.Errorf("got %s", r)
		}
		return nil
	})
}

func (c *cluster) sumOf(t *testing.T, metric string) (sum float64) {
	for _, n := range c.Nodes {
		if n.Purelb.Running() {
			sum += n.Purelb.Metric(t, metric)
		}
	}
	return sum
}

func TestADeadAgentIsReported(t *testing.T) {
	t.Parallel()
	c := newCluster(t, lab.Options{Nodes: 2})
	for _, n := range c.Nodes {
		n.Purelb.Env = shortLeases
	}
	// The agent that dies also leads, so the report takes a new leader.
	holder := c.Nodes[0]
	holder.Purelb.Start(t)
	holder.Purelb.WaitMetric(t, "purelb_allocator_leader", 1)
	c.Nodes[1].Purelb.Start(t)
	c.acquainted(t)
	c.serveOn(t, "web", holder)
	down := trouble{"NoAgent", "AgentDown", "purelb_controller_agent_down"}
	c.wantCleared(t, down)

	holder.Purelb.Kill(t)
	c.wantReported(t, down, "web", holder.Name)
	if sum := c.sumOf(t, down.metric); sum != 1 {
		t.Errorf("%v agents count as down", sum)
	}
	holder.Purelb.Start(t)
	c.wantCleared(t, down)
	c.WaitEvent(t, holder.Name, "AgentUp")
}
