package ucloud

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	sdk "github.com/ucloud/ucloud-sdk-go/services/ulb"

	"purelb/internal/base"
	"purelb/internal/model/marks"
)

// maxTargets is how many targets one call may add or remove.
const maxTargets = 20

// albAPI is the balancerAPI of an ALB.
type albAPI struct {
	*cloud
	lb string
}

// albs returns the ALB with this ID, or all if id is empty.
func (c *cloud) albs(ctx context.Context, id string) ([]*balancer, error) {
	return listAll("DescribeLoadBalancers", (*balancer).resourceID, func(action string, offset int) ([]*balancer, int, error) {
		var resp sdk.DescribeLoadBalancersResponse
		err := c.call(ctx, action, &sdk.DescribeLoadBalancersRequest{
			LoadBalancerIds: []string{id}, Type: new(albType), Offset: new(strconv.Itoa(offset)), Limit: new(strconv.Itoa(pageSize)),
		}, &resp)
		return base.Map(resp.LoadBalancers, c.fromALB), resp.TotalCount, err
	})
}

func (c *cloud) fromALB(l sdk.LoadBalancer) *balancer {
	b := &balancer{
		balancerAPI: albAPI{c, l.LoadBalancerId}, id: l.LoadBalancerId, cloudMarks: cloudMarks{l.Name, l.Remark}, kind: marks.ALB,
		vpc: l.VPCId, subnet: l.SubnetId, chargeType: l.ChargeType, created: time.Unix(int64(l.CreateTime), 0),
	}
	for _, ip := range l.IPInfos {
		switch ip.AddressType {
		case "Internet":
			b.addPublic(ip.Id, ip.IP)
		case "Intranet":
			b.addPrivate(ip.IP)
		}
	}
	return b
}

func (c *cloud) createALB(ctx context.Context, o order) (string, error) {
	var resp sdk.CreateLoadBalancerResponse
	err := c.call(ctx, "CreateLoadBalancer", &sdk.CreateLoadBalancerRequest{
		Name: &o.name, Remark: &o.remark, Type: new(albType), VPCId: &c.vpc, SubnetId: &o.subnet,
		ChargeType: &o.chargeType, Quantity: nonZero(o.quantity),
	}, &resp)
	return createdID("CreateLoadBalancer", resp.LoadBalancerId, err)
}

func (a albAPI) mark(ctx context.Context, m cloudMarks) error {
	return a.write(ctx, "UpdateLoadBalancerAttribute", &sdk.UpdateLoadBalancerAttributeRequest{LoadBalancerId: &a.lb, Name: &m.name, Remark: &m.remark})
}

func (a albAPI) remove(ctx context.Context) error {
	return a.write(ctx, "DeleteLoadBalancer", &sdk.DeleteLoadBalancerRequest{LoadBalancerId: &a.lb})
}

func (a albAPI) listeners(ctx context.Context) ([]listener, error) {
	return listAll("DescribeListeners", func(l listener) string { return l.id }, func(action string, offset int) ([]listener, int, error) {
		var resp sdk.DescribeListenersResponse
		err := a.call(ctx, action, &sdk.DescribeListenersRequest{LoadBalancerId: &a.lb, Offset: &offset, Limit: new(pageSize)}, &resp)
		return base.Map(resp.Listeners, fromListener), resp.TotalCount, err
	})
}

func fromListener(v sdk.Listener) listener {
	check, sticky := &v.HealthCheckConfig, &v.StickinessConfig
	l := listener{
		id: v.ListenerId, name: v.Name, alb: &v,
		frontend: frontend{protocol: v.ListenerProtocol, port: v.ListenerPort, options: options{
			method: v.Scheduler, timeout: v.IdleTimeout, persistence: persistNone, persistenceInfo: sticky.CookieName,
			monitor: check.Type, domain: check.Domain, path: rooted(check.Path),
		}},
	}
	if sticky.Enabled {
		l.persistence = sticky.Type
	}
	switch {
	case !check.Enabled: // An empty monitor differs from any that a Service asks for, so the check is turned on again.
		l.monitor = ""
	case check.Type == protoHTTP:
		l.monitor = monitorPath
	}
	for _, c := range v.Certificates {
		if c.IsDefault { // Further certificates, for SNI, are the user's.
			l.certs = append(l.certs, c.SSLId)
		}
	}
	for _, t := range v.Targets {
		l.backends = append(l.backends, newBackend(t.Id, t.ResourceType, t.ResourceId, t.ResourceIP, t.Port))
	}
	return l
}

func healthCheck(o options) *sdk.CreateListenerParamHealthCheckConfig {
	check := &sdk.CreateListenerParamHealthCheckConfig{Enabled: new(true), Type: new(monitorPort)}
	if o.monitor == monitorPath {
		check.Type, check.Domain, check.Path = new(protoHTTP), &o.domain, &o.path
	}
	return check
}

// tunedCheck is healthCheck with what was set in the console and has no annotation.
func tunedCheck(o options, old *sdk.HealthCheckConfigSet) *sdk.UpdateListenerAttributeParamHealthCheckConfig {
	check := healthCheck(o)
	check.Port, check.Interval, check.TimeOut = nonZero(old.Port), nonZero(old.Interval), nonZero(old.TimeOut)
	check.UpCounts, check.DownCounts = nonZero(old.UpCounts), nonZero(old.DownCounts)
	if o.monitor == monitorPath && old.Type == protoHTTP {
		check.Method, check.HTTPVersion, check.ResponseCode = &old.Method, &old.HTTPVersion, &old.ResponseCode
	}
	return (*sdk.UpdateListenerAttributeParamHealthCheckConfig)(check)
}

func stickiness(o options) *sdk.CreateListenerParamStickinessConfig {
	if o.persistence == persistNone {
		return &sdk.CreateListenerParamStickinessConfig{Enabled: new(false)}
	}
	return &sdk.CreateListenerParamStickinessConfig{Enabled: new(true), Type: &o.persistence, CookieName: &o.persistenceInfo}
}

func (a albAPI) addListener(ctx context.Context, _ marks.CloudKind, name string, f frontend) error {
	var resp sdk.CreateListenerResponse
	err := a.call(ctx, "CreateListener", &sdk.CreateListenerRequest{
		LoadBalancerId: &a.lb, Name: &name, ListenerProtocol: &f.protocol, ListenerPort: &f.port,
		Scheduler: &f.method, IdleTimeout: &f.timeout, Certificates: []string{f.cert},
		HealthCheckConfig: healthCheck(f.options), StickinessConfig: stickiness(f.options),
	}, &resp)
	_, err = createdID("CreateListener", resp.ListenerId, err)
	return err
}

func (a albAPI) updateListener(ctx context.Context, l listener, o options) error {
	if !l.differs(o) && (o.cert == "" || slices.Contains(l.certs, o.cert)) {
		return nil
	}
	req := &sdk.UpdateListenerAttributeRequest{
		LoadBalancerId: &a.lb, ListenerId: &l.id, Name: &l.name,
		Scheduler: &o.method, IdleTimeout: &o.timeout, Certificates: []string{o.cert},
		HealthCheckConfig:  tunedCheck(o, &l.alb.HealthCheckConfig),
		StickinessConfig:   (*sdk.UpdateListenerAttributeParamStickinessConfig)(stickiness(o)),
		CompressionEnabled: &l.alb.CompressionEnabled, TargetProtocol: &l.alb.TargetProtocol,
	}
	if l.protocol == protoHTTPS {
		req.HTTP2Enabled, req.SecurityPolicyId = &l.alb.HTTP2Enabled, &l.alb.SecurityPolicyId
	} else if l.alb.RedirectEnabled {
		req.RedirectEnabled, req.RedirectPort = new(true), &l.alb.RedirectPort
	}
	return a.write(ctx, "UpdateListenerAttribute", req)
}

// removeListener fails while a user's listener redirects here, rather than change the user's listener.
func (a albAPI) removeListener(ctx context.Context, id string) error {
	return a.write(ctx, "DeleteListener", &sdk.DeleteListenerRequest{LoadBalancerId: &a.lb, ListenerId: &id, RelatedRedirectDisabled: new(false)})
}

// batchName names a batch in a message.
func batchName[T fmt.Stringer](batch []T) string {
	if len(batch) == 1 {
		return batch[0].String()
	}
	return "targets"
}

func (a albAPI) addBackends(ctx context.Context, l listener, targets []target) error {
	return inBatches(targets, maxTargets, func(batch []target) error {
		return wrap(a.addTargets(ctx, l, batch), "add %s to port %d", batchName(batch), l.port)
	})
}

func (a albAPI) addTargets(ctx context.Context, l listener, targets []target) error {
	req := &sdk.AddTargetsRequest{LoadBalancerId: &a.lb, ListenerId: &l.id}
	for _, t := range targets {
		param := sdk.AddTargetsParamTargets{ResourceType: new(t.resourceType()), ResourceId: &t.host, Port: &t.port}
		if t.host == "" {
			param.ResourceIP, param.VPCId, param.SubnetId = new(t.pod.String()), &a.vpc, &a.subnet
		}
		req.Targets = append(req.Targets, param)
	}
	var resp sdk.AddTargetsResponse
	err := a.call(ctx, "AddTargets", req, &resp)
	if err == nil && len(resp.Targets) < len(targets) {
		return fmt.Errorf("AddTargets: %d of %d targets were added", len(resp.Targets), len(targets))
	}
	return err
}

func (a albAPI) removeBackends(ctx context.Context, l listener, backends []backend) error {
	return inBatches(backends, maxTargets, func(batch []backend) error {
		req := &sdk.RemoveTargetsRequest{LoadBalancerId: &a.lb, ListenerId: &l.id, Ids: base.Map(batch, func(b backend) string { return b.id })}
		return wrap(a.write(ctx, "RemoveTargets", req), "remove %s from port %d", batchName(batch), l.port)
	})
}
