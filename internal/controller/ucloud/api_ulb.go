package ucloud

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	sdk "github.com/ucloud/ucloud-sdk-go/services/ulb"

	"purelb/internal/base"
	"purelb/internal/model/marks"
)

// parallelAdds is how many backends are added to a ULB at once. The API takes one backend per call.
const parallelAdds = 4

// ulbAPI is the balancerAPI of a ULB4 or a ULB7.
type ulbAPI struct {
	*cloud
	lb string
}

// ulbs returns the ULB with this ID, or all if id is empty.
func (c *cloud) ulbs(ctx context.Context, id string) ([]*balancer, error) {
	return listAll("DescribeULBSimple", (*balancer).resourceID, func(action string, offset int) ([]*balancer, int, error) {
		var resp sdk.DescribeULBSimpleResponse
		err := c.call(ctx, action, &sdk.DescribeULBSimpleRequest{ULBId: &id, Offset: &offset, Limit: new(pageSize)}, &resp)
		return base.Map(resp.DataSet, c.fromULB), resp.TotalCount, err
	})
}

func (c *cloud) fromULB(u sdk.ULBSimpleSet) *balancer {
	b := &balancer{
		balancerAPI: ulbAPI{c, u.ULBId}, id: u.ULBId, cloudMarks: cloudMarks{u.Name, u.Remark}, kind: kindOfListenType[u.ListenType],
		internal: u.ULBType == "InnerMode", vpc: u.VPCId, subnet: u.SubnetId, created: time.Unix(int64(u.CreateTime), 0),
	}
	b.addPrivate(u.PrivateIP)
	for _, ip := range u.IPSet {
		b.addPublic(ip.EIPId, ip.EIP)
	}
	b.firewalls = base.Map(u.FirewallSet, func(f sdk.FirewallSet) string { return f.FirewallId })
	return b
}

func listenType(kind marks.CloudKind) *string {
	if kind == marks.ULB4 {
		return new(forwarding)
	}
	return new(proxying)
}

func (c *cloud) createULB(ctx context.Context, o order) (string, error) {
	req := &sdk.CreateULBRequest{
		ULBName: &o.name, Remark: &o.remark, ListenType: listenType(o.kind),
		VPCId: &c.vpc, SubnetId: &o.subnet, FirewallId: &o.firewall,
	}
	if o.internal {
		req.InnerMode = new("Yes")
	} else {
		req.OuterMode = new("Yes")
	}
	var resp sdk.CreateULBResponse
	err := c.call(ctx, "CreateULB", req, &resp)
	return createdID("CreateULB", resp.ULBId, err)
}

func (a ulbAPI) mark(ctx context.Context, m cloudMarks) error {
	return a.write(ctx, "UpdateULBAttribute", &sdk.UpdateULBAttributeRequest{ULBId: &a.lb, Name: &m.name, Remark: &m.remark})
}

// remove leaves the EIPs alone: ReleaseEip would release a user's too.
func (a ulbAPI) remove(ctx context.Context) error {
	return a.write(ctx, "DeleteULB", &sdk.DeleteULBRequest{ULBId: &a.lb, ReleaseEip: new(false)})
}

func (a ulbAPI) listeners(ctx context.Context) ([]listener, error) {
	return listAll("DescribeVServer", func(l listener) string { return l.id }, func(action string, offset int) ([]listener, int, error) {
		var resp sdk.DescribeVServerResponse
		err := a.call(ctx, action, &sdk.DescribeVServerRequest{ULBId: &a.lb, Offset: &offset, Limit: new(pageSize)}, &resp)
		return base.Map(resp.DataSet, fromVServer), resp.TotalCount, err
	})
}

func fromVServer(v sdk.ULBVServerSet) listener {
	l := listener{
		id: v.VServerId, name: v.VServerName, vserver: &v,
		frontend: frontend{protocol: v.Protocol, port: v.FrontendPort, options: options{
			method: v.Method, timeout: v.ClientTimeout, persistence: v.PersistenceType, persistenceInfo: v.PersistenceInfo,
			monitor: v.MonitorType, domain: v.Domain, path: rooted(v.Path), request: v.RequestMsg, response: v.ResponseMsg,
		}},
	}
	for i := range v.SSLSet {
		l.certs = append(l.certs, v.SSLSet[i].SSLId)
	}
	for _, b := range v.BackendSet {
		l.backends = append(l.backends, newBackend(b.BackendId, b.ResourceType, b.ResourceId, b.PrivateIP, b.Port))
	}
	return l
}

// addListener leaves the certificate to updateListener, since binding it is a call of its own.
func (a ulbAPI) addListener(ctx context.Context, kind marks.CloudKind, name string, f frontend) error {
	var resp sdk.CreateVServerResponse
	err := a.call(ctx, "CreateVServer", &sdk.CreateVServerRequest{
		ULBId: &a.lb, VServerName: &name, ListenType: listenType(kind), Protocol: &f.protocol, FrontendPort: &f.port,
		Method: &f.method, ClientTimeout: &f.timeout, PersistenceType: &f.persistence, PersistenceInfo: &f.persistenceInfo,
		MonitorType: &f.monitor, Domain: &f.domain, Path: &f.path, RequestMsg: &f.request, ResponseMsg: &f.response,
	}, &resp)
	_, err = createdID("CreateVServer", resp.VServerId, err)
	return err
}

func (a ulbAPI) updateListener(ctx context.Context, l listener, o options) error {
	if l.differs(o) {
		req := &sdk.UpdateVServerAttributeRequest{
			ULBId: &a.lb, VServerId: &l.id, VServerName: &l.name,
			Method: &o.method, ClientTimeout: &o.timeout, PersistenceType: &o.persistence, PersistenceInfo: &o.persistenceInfo,
			MonitorType: &o.monitor, Domain: &o.domain, Path: &o.path, RequestMsg: &o.request, ResponseMsg: &o.response,
			SecurityPolicyId: &l.vserver.SecurityPolicy.SecurityPolicyId, ForwardPort: nonZero(l.vserver.ForwardPort),
			EnableCompression: nonZero(l.vserver.EnableCompression), EnableHTTP2: nonZero(l.vserver.EnableHTTP2),
		}
		if err := a.write(ctx, "UpdateVServerAttribute", req); err != nil {
			return err
		}
	}
	return a.setCertificate(ctx, l, o.cert)
}

// setCertificate binds before it unbinds, so a wrong ID leaves the old certificate serving.
func (a ulbAPI) setCertificate(ctx context.Context, l listener, cert string) error {
	if cert != "" && !slices.Contains(l.certs, cert) {
		if err := a.write(ctx, "BindSSL", &sdk.BindSSLRequest{ULBId: &a.lb, VServerId: &l.id, SSLId: &cert}); err != nil {
			return err
		}
	}
	for _, old := range l.certs {
		if old == cert {
			continue
		}
		if err := a.write(ctx, "UnbindSSL", &sdk.UnbindSSLRequest{ULBId: &a.lb, VServerId: &l.id, SSLId: &old}); err != nil {
			return err
		}
	}
	return nil
}

func (a ulbAPI) removeListener(ctx context.Context, id string) error {
	return unlessGone(a.write(ctx, "DeleteVServer", &sdk.DeleteVServerRequest{ULBId: &a.lb, VServerId: &id}))
}

func (a ulbAPI) addBackends(ctx context.Context, l listener, targets []target) error {
	var all []error
	for batch := range slices.Chunk(targets, parallelAdds) {
		errs := make([]error, len(batch))
		var wg sync.WaitGroup
		for i, t := range batch {
			wg.Go(func() { errs[i] = a.addBackend(ctx, l, t) })
		}
		wg.Wait()
		all = append(all, errs...)
		if slices.ContainsFunc(errs, nextWouldFail) {
			break
		}
	}
	return errors.Join(all...)
}

func (a ulbAPI) addBackend(ctx context.Context, l listener, t target) error {
	err := a.write(ctx, "AllocateBackend", &sdk.AllocateBackendRequest{
		ULBId: &a.lb, VServerId: &l.id, ResourceType: new(t.resourceType()), ResourceId: &t.host, Port: &t.port,
	})
	return wrap(err, "add %s to port %d", t, l.port)
}

// movePort changes a backend's port in place, since a VServer takes each host once.
func (a ulbAPI) movePort(ctx context.Context, b backend, port int) error {
	return a.write(ctx, "UpdateBackendAttribute", &sdk.UpdateBackendAttributeRequest{ULBId: &a.lb, BackendId: &b.id, Port: &port})
}

func (a ulbAPI) removeBackends(ctx context.Context, l listener, backends []backend) error {
	return inBatches(backends, 1, func(one []backend) error {
		err := a.write(ctx, "ReleaseBackend", &sdk.ReleaseBackendRequest{ULBId: &a.lb, BackendId: &one[0].id})
		return wrap(unlessGone(err), "remove %s from port %d", one[0].target, l.port)
	})
}
