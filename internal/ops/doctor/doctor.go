// Package doctor checks whether purelb can work on this node. It changes nothing, though it may ask a DHCP server for an offer.
package doctor

import (
	"context"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"purelb/internal/base"
	"purelb/internal/kinds"
	"purelb/internal/kube"
	"purelb/internal/model"
	"purelb/internal/model/marks"
	"purelb/internal/model/read"
	"purelb/internal/ops/overview"
	"purelb/internal/ops/validate"
)

// Check is one result.
type Check struct {
	Level validate.Level `json:"level"`
	Topic string         `json:"topic"`
	base.Problem
}

// examiner gathers what is known of one node, and the results.
type examiner struct {
	nodeName string
	checks   []Check
	// cfg has only the defaults unless configured is set. node and nodes stay nil if the API does not give them.
	cfg        *model.Config
	configured bool
	node       *corev1.Node
	nodes      []*corev1.Node
	services   []*corev1.Service
	// server is the host in the API server's URL.
	server string
	// proxy is what this node's agent, if it runs, has found out about kube-proxy.
	proxy marks.ProxyState
}

func (e *examiner) add(level validate.Level, topic, fix, format string, args ...any) {
	e.checks = append(e.checks, Check{level, topic, base.Problemf(fix, format, args...)})
}

func (e *examiner) pass(topic, format string, args ...any) {
	e.add(validate.Pass, topic, "", format, args...)
}

// passIfClean adds a PASS for a topic that has no result yet.
func (e *examiner) passIfClean(topic, message string) {
	if !e.hasChecked(topic) {
		e.pass(topic, "%s", message)
	}
}

func (e *examiner) hasChecked(topic string) bool {
	return slices.ContainsFunc(e.checks, func(c Check) bool { return c.Topic == topic })
}

// Run makes every check. Without the API it still examines the host, by the default settings.
func Run(ctx context.Context, node, namespace string, connect func() (*kube.Client, error)) []Check {
	e := &examiner{nodeName: node, cfg: read.Build(model.Objects{}, model.Options{})}
	client, err := connect()
	if err == nil {
		_, err = kinds.ServiceGroups.Serves(ctx, client)
	}
	if err != nil {
		e.add(validate.Fail, "API", "pass the --kubeconfig that the daemon uses, and check that this node reaches its server", "%v", err)
	} else {
		e.cluster(ctx, client, namespace)
	}
	if !e.hasChecked(topicControlPlane) {
		e.localControlPlane(ctx)
	}
	e.host(ctx)
	return e.checks
}

func (e *examiner) cluster(ctx context.Context, client *kube.Client, namespace string) {
	e.pass("API", "%s answers", client.Host())
	e.nodes = list(ctx, e, kube.Nodes.In(client, ""), "Nodes")
	e.node = base.Find(e.nodes, func(n *corev1.Node) bool { return n.Name == e.nodeName })
	if !e.rights(ctx, client, namespace) {
		return // The other checks would only fail for lack of the same rights.
	}
	if install, cfg, err := overview.NewReader(ctx, client, namespace).Config(ctx); err != nil {
		e.add(validate.Fail, "Configuration", "", "%v", err)
	} else {
		e.cfg, e.configured = cfg, true
		if install.HasAgent(e.nodeName) {
			e.proxy = install.Member(e.nodeName).Notes.Proxy
		}
		e.controlPlane(install)
	}
	e.server = client.REST().Get().URL().Hostname()
	e.services = list(ctx, e, kube.Services.In(client, ""), "Services")
	rivals, err := overview.FindRivals(ctx, client)
	for _, r := range rivals {
		e.add(validate.Fail, "Rivals", r.Fix, "%s", r.Message)
	}
	if err != nil {
		reason, _, _ := strings.Cut(err.Error(), ";")
		e.add(validate.Warn, "Rivals", "run `purelb status` as an administrator", "cannot look for other load balancers: %s", reason)
	}
	e.passIfClean("Rivals", "no MetalLB, kube-vip, ServiceLB or original PureLB serves Services")
}

// list adds a FAIL if the list fails, unless it was forbidden: the RBAC check reports that.
func list[T any](ctx context.Context, e *examiner, api kube.Resource[T], plural string) []*T {
	all, err := api.List(ctx)
	if err != nil && !apierrors.IsForbidden(err) {
		e.add(validate.Fail, "API", "", "cannot list the %s: %v", plural, err)
	}
	return all
}

// localPage returns the start of a page from a program on this node, or nil if the program does not give it.
func localPage(ctx context.Context, url string, limit int64) []byte {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	req, _ := http.NewRequestWithContext(ctx, http.MethodGet, url, nil) // The URLs are constants.
	resp, err := http.DefaultTransport.RoundTrip(req)
	if err != nil {
		return nil
	}
	defer resp.Body.Close()
	page, err := io.ReadAll(io.LimitReader(resp.Body, limit))
	if err != nil || resp.StatusCode != http.StatusOK {
		return nil
	}
	return page
}
