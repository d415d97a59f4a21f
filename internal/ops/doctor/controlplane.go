package doctor

import (
	"context"
	"regexp"
	"strings"

	"purelb/internal/ops/overview"
	"purelb/internal/ops/validate"
)

const topicControlPlane = "Control plane"

// controlPlane reports on the API server's address from the nodes' Leases.
func (e *examiner) controlPlane(in *overview.Install) {
	addresses, problems := in.ControlPlane()
	for _, c := range addresses {
		if c.Holder != "" {
			e.pass(topicControlPlane, "%s", c)
		}
	}
	for _, p := range problems {
		e.add(validate.Fail, topicControlPlane, p.Fix, "%s", p.Message)
	}
}

var (
	holderSeries = regexp.MustCompile(`purelb_control_plane_address_held\{address="(.*?)",holder="(.*?)"\}`)
	readySeries  = regexp.MustCompile(`purelb_control_plane_api_server_ready\{control_node="(.*?)"\} (\d)`)
	someProblems = regexp.MustCompile(`(?m)^purelb_control_plane_problems [1-9]`)
)

// localControlPlane is for when the Leases name no such address. It asks this node's daemon, which knows even while there is no API server or no kubeconfig.
func (e *examiner) localControlPlane(ctx context.Context) {
	page := localPage(ctx, "http://127.0.0.1:7472/metrics", 16<<20) // Most nodes have no such address, and nothing is then said.
	if someProblems.Match(page) {
		e.add(validate.Fail, topicControlPlane, "purelb's log on this node gives the cause and the fix", "the API server's address is in trouble")
	}
	var ready []string
	for _, series := range readySeries.FindAllSubmatch(page, -1) {
		if string(series[2]) == "1" {
			ready = append(ready, string(series[1]))
		} else {
			e.add(validate.Fail, topicControlPlane, "look at its log there", "the API server on %s is not ready", series[1])
		}
	}
	for _, series := range holderSeries.FindAllSubmatch(page, -1) {
		if len(series[2]) == 0 {
			e.add(validate.Warn, topicControlPlane, "on a control node, purelb's log gives the cause", "this node knows of no holder of %s", series[1])
		} else {
			e.pass(topicControlPlane, "%s on %s; API servers that answer: %s", series[1], series[2], strings.Join(ready, ", "))
		}
	}
}
