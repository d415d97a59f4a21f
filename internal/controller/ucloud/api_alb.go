package ucloud

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	sdk "github.com/ucloud/ucloud-sdk-go/services/ulb"

	"purelb/internal/base"
)

// maxTargets is how many targets one call may add or remove.
const maxTargets = 20

// albAPI is the product for ALB.
type albAPI struct{ *cloud }

func (a albAPI) list(ctx context.Context, id string) ([]*balancer, error) {
	const action = "DescribeLoadBalancers"
	return listAll(action, func(b *balancer) string { return b.id }, func(offset int) ([]*balancer, int, error) {
		var resp sdk.DescribeLoadBalancersResponse
		err := a.call(ctx, action, &sdk.DescribeLoadBalancersRequest{
			LoadBalancerIds: []string{id}, Type: new(albType), Offset: new(strconv.Itoa(offset)), Limit: new(strconv.Itoa(pageSize)),
		}, &resp)
		return base.Map(resp.LoadBalancers, fromALB), resp.TotalCount, err
	})
}

func fromALB(l sdk.LoadBalancer) *balancer {
	b := &balancer{
		id: l.LoadBalancerId, cloudMarks: cloudMarks{l.Name, l.Remark}, kind: ALB,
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

func (a albAPI) create(ctx context.Context, o order) (string, error) {
	req := &sdk.CreateLoadBalancerRequest{
		Name: &o.name, Remark: &o.remark, Type: new(albType), VPCId: &a.vpc, SubnetId: &o.subnet, ChargeType: &o.chargeType,
	}
	if o.quantity > 0 {
		req.Quantity = &o.quantity
	}
	var resp sdk.CreateLoadBalancerResponse
	err := a.call(ctx, "CreateLoadBalancer", req, &resp)
	return createdID("CreateLoadBalancer", resp.LoadBalancerId, err)
}

func (a albAPI) mark(ctx context.Context, lb string, m cloudMarks) error {
	return a.write(ctx, "UpdateLoadBalancerAttribute", &sdk.UpdateLoadBalancerAttributeRequest{LoadBalancerId: &lb, Name: &m.name, Remark: &m.remark})
}

func (a albAPI) remove(ctx context.Context, lb string) error {
	return a.write(ctx, "DeleteLoadBalancer", &sdk.DeleteLoadBalancerRequest{LoadBalancerId: &lb})
}

func (a albAPI) listeners(ctx context.Context, lb string) ([]listener, error) {
	const action = "DescribeListeners"
	return listAll(action, func(l listener) string { return l.id }, func(offset int) ([]listener, int, error) {
		var resp sdk.DescribeListenersResponse
		err := a.call(ctx, action, &sdk.DescribeListenersRequest{LoadBalancerId: &lb, Offset: &offset, Limit: new(pageSize)}, &resp)
		return base.Map(resp.Listeners, fromListener), resp.TotalCount, err
	})
}

func fromListener(v sdk.Listener) listener {
	check, sticky := &v.HealthCheckConfig, &v.StickinessConfig
	l := listener{
		id: v.ListenerId, name: v.Name,
		frontend: frontend{protocol: v.ListenerProtocol, port: v.ListenerPort, options: options{
			method: v.Scheduler, timeout: v.IdleTimeout, persistence: persistNone, persistenceInfo: sticky.CookieName,
			monitor: check.Type, domain: check.Domain, path: rooted(check.Path),
		}},
		extras: extras{
			compression: v.CompressionEnabled, http2: v.HTTP2Enabled,
			redirect: v.RedirectEnabled, redirectPort: v.RedirectPort, securityPolicy: v.SecurityPolicyId,
			targetProtocol: v.TargetProtocol, check: *check,
		},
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
	ifSet := func(n int) *int {
		if n == 0 {
			return nil
		}
		return &n
	}
	check := healthCheck(o)
	check.Port, check.Interval, check.TimeOut = ifSet(old.Port), ifSet(old.Interval), ifSet(old.TimeOut)
	check.UpCounts, check.DownCounts = ifSet(old.UpCounts), ifSet(old.DownCounts)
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

func (a albAPI) addListener(ctx context.Context, lb string, _ Kind, name string, f frontend) error {
	var resp sdk.CreateListenerResponse
	err := a.call(ctx, "CreateListener", &sdk.CreateListenerRequest{
		LoadBalancerId: &lb, Name: &name, ListenerProtocol: &f.protocol, ListenerPort: &f.port,
		Scheduler: &f.method, IdleTimeout: &f.timeout, Certificates: []string{f.cert},
		HealthCheckConfig: healthCheck(f.options), StickinessConfig: stickiness(f.options),
	}, &resp)
	_, err = createdID("CreateListener", resp.ListenerId, err)
	return err
}

func (a albAPI) updateListener(ctx context.Context, lb string, l listener, o options) error {
	if !l.differs(o) && (o.cert == "" || slices.Contains(l.certs, o.cert)) {
		return nil
	}
	req := &sdk.UpdateListenerAttributeRequest{
		LoadBalancerId: &lb, ListenerId: &l.id, Name: &l.name,
		Scheduler: &o.method, IdleTimeout: &o.timeout, Certificates: []string{o.cert},
		HealthCheckConfig:  tunedCheck(o, &l.extras.check),
		StickinessConfig:   (*sdk.UpdateListenerAttributeParamStickinessConfig)(stickiness(o)),
		CompressionEnabled: &l.extras.compression, TargetProtocol: &l.extras.targetProtocol,
	}
	if l.protocol == protoHTTPS {
		req.HTTP2Enabled, req.SecurityPolicyId = &l.extras.http2, &l.extras.securityPolicy
	} else if l.extras.redirect {
		req.RedirectEnabled, req.RedirectPort = new(true), &l.extras.redirectPort
	}
	return a.write(ctx, "UpdateListenerAttribute", req)
}

// removeListener fails while a user's listener redirects here, rather than change that one.
func (a albAPI) removeListener(ctx context.Context, lb, id string) error {
	return a.write(ctx, "DeleteListener", &sdk.DeleteListenerRequest{LoadBalancerId: &lb, ListenerId: &id, RelatedRedirectDisabled: new(false)})
}

// inBatches sends items maxTargets at a time. It halves a batch that the cloud
// objects to, so that one bad item holds back no other.
func inBatches[T any](items []T, send func([]T) error) error {
	var errs []error
	for batches := slices.Collect(slices.Chunk(items, maxTargets)); len(batches) > 0; batches = batches[1:] {
		batch := batches[0]
		switch err := send(batch); {
		case nextWouldFail(err):
			return errors.Join(append(errs, err)...)
		case objected(err) && len(batch) > 1:
			batches = append(batches, batch[:len(batch)/2], batch[len(batch)/2:])
		default:
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// batchName names a batch in a message.
func batchName[T fmt.Stringer](batch []T) string {
	if len(batch) == 1 {
		return batch[0].String()
	}
	return "targets"
}

func (a albAPI) addBackends(ctx context.Context, lb string, l listener, targets []target) error {
	return inBatches(targets, func(batch []target) error {
		if err := a.addTargets(ctx, lb, l, batch); err != nil {
			return fmt.Errorf("add %s to port %d: %w", batchName(batch), l.port, err)
		}
		return nil
	})
}

func (a albAPI) addTargets(ctx context.Context, lb string, l listener, targets []target) error {
	req := &sdk.AddTargetsRequest{LoadBalancerId: &lb, ListenerId: &l.id}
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

func (a albAPI) removeBackends(ctx context.Context, lb string, l listener, backends []backend) error {
	return inBatches(backends, func(batch []backend) error {
		req := &sdk.RemoveTargetsRequest{LoadBalancerId: &lb, ListenerId: &l.id, Ids: base.Map(batch, func(b backend) string { return b.id })}
		if err := a.write(ctx, "RemoveTargets", req); err != nil {
			return fmt.Errorf("remove %s from port %d: %w", batchName(batch), l.port, err)
		}
		return nil
	})
}
