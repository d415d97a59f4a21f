package ulbsim

import (
	"slices"
	"strings"
)

func (c *Cloud) ulb(p params) *Balancer {
	b := c.Balancer(p.need("ULBId"))
	check(b != nil && b.Kind != ALB, 4086, "no such ULB")
	return b
}

func (b *Balancer) listener(id string) *Listener {
	l := find(b.Listeners, func(l *Listener) bool { return l.ID == id })
	check(l != nil, 4088, "no such listener")
	return l
}

func (c *Cloud) createULB(p params) reply {
	b := Balancer{
		Name: p.name("ULBName", "ULB"), Remark: p.Get("Remark"), Created: c.now(),
		Internal: p.Get("InnerMode") == "Yes" && p.Get("OuterMode") != "Yes",
		VPC:      p.Get("VPCId"), Subnet: p.Get("SubnetId"), Firewall: p.Get("FirewallId"),
	}
	if b.Internal {
		b.Kind, b.Subnet = p.choice("ListenType", ULB4, ULB7), p.need("SubnetId")
	} else {
		b.Kind = p.choice("ListenType", ULB7, ULB4)
	}
	check(b.Firewall == "" || b.Kind == ULB7 && !b.Internal, codeBadParam, "only an external proxy has a firewall")
	check(b.Kind != ULB7 || len(where(c.Balancers, func(b *Balancer) bool { return b.Kind == ULB7 })) < c.ULB7Quota, codeQuota, "quota reached")
	return reply{ULBID: c.AddBalancer(b).ID}
}

func (c *Cloud) describeULBs(p params) reply {
	all := where(c.Balancers, func(b *Balancer) bool {
		return b.Kind != ALB && c.visible(b.Created) && p.matches("ULBId", b.ID) && p.matches("VPCId", b.VPC)
	})
	check(len(all) > 0 || !p.Has("ULBId") || c.NotFoundCode == 0, c.NotFoundCode, "lookup failed")
	return reply{TotalCount: len(all), DataSet: page(c, p, 10000, all, func(b *Balancer) dataView {
		v := &ulbView{
			ID: b.ID, Name: b.Name, Remark: b.Remark, ULBType: "OuterMode", ListenType: b.Kind,
			PrivateIP: b.PrivateIP, VPC: b.VPC, Subnet: b.Subnet, CreateTime: createTime(b.Created),
		}
		if b.Internal {
			v.ULBType = "InnerMode"
		}
		if b.Firewall != "" {
			v.FirewallSet = []firewallView{{b.Firewall}}
		}
		for _, e := range c.BoundTo(b.ID) {
			v.IPSet = append(v.IPSet, boundView{e.ID, e.IP})
		}
		return dataView{ulbView: v}
	})}
}

func mark(b *Balancer, p params) reply {
	b.Name, b.Remark = p.name("Name", b.Name), p.text("Remark", b.Remark)
	return reply{}
}

func (c *Cloud) deleteULB(p params) reply {
	b := c.ulb(p)
	if p.Get("ReleaseEip") == "true" {
		c.EIPs = where(c.EIPs, func(e *EIP) bool { return e.BoundTo != b.ID })
	}
	c.DeleteBalancer(b.ID)
	return reply{}
}

func (c *Cloud) createVServer(p params) reply {
	b := c.ulb(p)
	check(p.choice("ListenType", ULB7, ULB4) == b.Kind, 4080, "wrong listen type")
	check(b.Internal || len(c.BoundTo(b.ID)) > 0, 4081, "bind an EIP first")
	l := Listener{Name: p.name("VServerName", "VServer"), Protocol: p.choice("Protocol", "HTTP", "HTTPS", "TCP", "UDP"), Port: p.port("FrontendPort")}
	check(b.Kind != ULB4 || !strings.HasPrefix(l.Protocol, "HTTP"), 4144, "no HTTP when forwarding")
	check(b.Kind == ULB4 || l.Protocol != "UDP", codeBadParam, "no UDP when proxying")
	return reply{VServerID: c.addListener(b, withVServerOptions(b, l, p))}
}

func (c *Cloud) addListener(b *Balancer, l Listener) string {
	check(find(b.Listeners, func(o *Listener) bool { return o.Port == l.Port && (o.Protocol == "UDP") == (l.Protocol == "UDP") }) == nil, 4107, "port in use")
	check(b.Kind == ULB4 || len(b.Listeners) < 50, codeQuota, "too many listeners")
	l.ID, l.Created = c.newID("listener"), c.now()
	b.Listeners = append(b.Listeners, &l)
	return l.ID
}

// withVServerOptions resets to its default each choice that is not sent, and keeps each text.
func withVServerOptions(b *Balancer, l Listener, p params) Listener {
	if b.Kind == ULB4 {
		l.Method = p.choice("Method", "Roundrobin", "Source", "WeightRoundrobin", "Backup", "ConsistentHash", "SourcePort", "ConsistentHashPort")
		l.Timeout = p.number("ClientTimeout", 0)
		check(l.Timeout == 0 || l.Timeout >= 60 && l.Timeout <= 900, 4121, "timeout out of range")
	} else {
		l.Method, l.Timeout = proxyOptions(p, "Method", "ClientTimeout")
	}
	switch l.Protocol {
	case "TCP":
		l.Monitor = p.choice("MonitorType", "Port")
	case "UDP":
		l.Monitor = p.choice("MonitorType", "Ping", "Port", "Customize")
	default:
		l.Monitor = p.choice("MonitorType", "Port", "Path")
	}
	l.Persistence, l.PersistenceInfo = p.choice("PersistenceType", "None", "ServerInsert", "UserDefined"), p.text("PersistenceInfo", l.PersistenceInfo)
	l.Domain, l.Path = p.text("Domain", l.Domain), p.text("Path", l.Path)
	l.Request, l.Response = p.text("RequestMsg", l.Request), p.text("ResponseMsg", l.Response)
	l.Console = ConsoleOptions{
		Compression: p.number("EnableCompression", 0) == 1, HTTP2: p.number("EnableHTTP2", 0) == 1,
		RedirectPort: p.number("ForwardPort", 0), SecurityPolicy: p.Get("SecurityPolicyId"),
	}
	return l
}

func proxyOptions(p params, method, timeout string) (string, int) {
	seconds := p.number(timeout, 60)
	check(seconds >= 1 && seconds <= 86400, 4122, "timeout out of range")
	return p.choice(method, "Roundrobin", "Source", "WeightRoundrobin", "Backup", "Leastconn"), seconds
}

func (c *Cloud) updateVServer(p params) reply {
	b := c.ulb(p)
	l := b.listener(p.need("VServerId"))
	name := p.name("VServerName", l.Name)
	*l = withVServerOptions(b, *l, p)
	l.Name = name
	return reply{}
}

// visibleListeners lists those of every load balancer if the ID is left out, as the API does.
func (c *Cloud) visibleListeners(p params, idParam string) (all []*Listener) {
	check(!p.Has(idParam) || c.Balancer(p.Get(idParam)) != nil || c.NotFoundCode == 0, c.NotFoundCode, "lookup failed")
	for _, b := range c.Balancers {
		if p.matches(idParam, b.ID) {
			all = append(all, where(b.Listeners, func(l *Listener) bool { return c.visible(l.Created) })...)
		}
	}
	return all
}

func (c *Cloud) describeVServers(p params) reply {
	all := c.visibleListeners(p, "ULBId")
	return reply{TotalCount: len(all), DataSet: page(c, p, 20, all, func(l *Listener) dataView {
		v := &vserverView{
			ID: l.ID, VServerName: l.Name, Protocol: l.Protocol, FrontendPort: l.Port, Method: l.Method, ClientTimeout: l.Timeout,
			PersistenceType: l.Persistence, PersistenceInfo: l.PersistenceInfo, MonitorType: l.Monitor,
			Domain: l.Domain, Path: l.Path, RequestMsg: l.Request, ResponseMsg: l.Response,
		}
		v.ForwardPort, v.SecurityPolicy.ID = l.Console.RedirectPort, l.Console.SecurityPolicy
		if l.Console.Compression {
			v.EnableCompression = 1
		}
		if l.Console.HTTP2 {
			v.EnableHTTP2 = 1
		}
		for _, id := range l.Certificates {
			v.SSLSet = append(v.SSLSet, certView{ID: id})
		}
		for _, b := range c.visibleBackends(l) {
			v.BackendSet = append(v.BackendSet, backendView{ID: b.ID, Resource: b.Resource, ResourceType: b.Type, PrivateIP: b.IP, Port: b.Port, Status: 1})
		}
		return dataView{vserverView: v}
	})}
}

func deleteListener(b *Balancer, id string) reply {
	gone := b.listener(id)
	b.Listeners = where(b.Listeners, func(l *Listener) bool { return l != gone })
	return reply{}
}

func (c *Cloud) bindSSL(p params) reply {
	l, id := c.ulb(p).listener(p.need("VServerId")), p.need("SSLId")
	check(slices.Contains(c.Certificates, id), codeNotFound, "no such certificate")
	check(l.Protocol == "HTTPS" && !slices.Contains(l.Certificates, id), codeBadParam, "cannot bind")
	l.Certificates = append(l.Certificates, id)
	return reply{}
}

func (c *Cloud) unbindSSL(p params) reply {
	l, id := c.ulb(p).listener(p.need("VServerId")), p.need("SSLId")
	check(slices.Contains(l.Certificates, id), codeNotFound, "not bound")
	l.Certificates = where(l.Certificates, func(bound string) bool { return bound != id })
	return reply{}
}

// newBackend checks the backend whose parameters start with prefix.
func (c *Cloud) newBackend(b *Balancer, l *Listener, p params, prefix string) Backend {
	be := Backend{ID: c.newID("backend"), Type: p.choice(prefix+"ResourceType", "UHost", "UPM", "IP"), Port: p.port(prefix + "Port"), Created: c.now()}
	if be.Type == "IP" {
		check(b.Kind != ULB4, codeBadParam, "no IP backends when forwarding")
		check(p.need(prefix+"VPCId") == b.VPC && p.need(prefix+"SubnetId") != "", 63032, "backend in another VPC")
		be.IP = p.need(prefix + "ResourceIP")
	} else {
		be.Resource = p.need(prefix + "ResourceId")
		i := slices.IndexFunc(c.Hosts, func(h Host) bool { return h.ID == be.Resource })
		check(i >= 0 && strings.HasPrefix(be.Resource, "uphost-") == (be.Type == "UPM"), codeNotFound, "no such host")
		be.IP = c.Hosts[i].IP
	}
	check(b.Kind != ULB4 || be.Port == l.Port, 4118, "backend port differs")
	check(!slices.ContainsFunc(l.Backends, func(o Backend) bool { return o.IP == be.IP && (b.Kind != ALB || o.Port == be.Port) }), 4109, "already a backend")
	return be
}

func (b *Balancer) checkRoom(more int) {
	for _, l := range b.Listeners {
		more += len(l.Backends)
	}
	check(b.Kind == ULB4 || more <= 50 || b.Kind == ALB && more <= 300, codeQuota, "too many backends")
}

func (c *Cloud) allocateBackend(p params) reply {
	b := c.ulb(p)
	l := b.listener(p.need("VServerId"))
	p.need("ResourceType")
	be := c.newBackend(b, l, p, "")
	b.checkRoom(1)
	l.Backends = append(l.Backends, be)
	return reply{BackendID: be.ID}
}

func (b *Balancer) backend(id string) (*Listener, int) {
	for _, l := range b.Listeners {
		if i := slices.IndexFunc(l.Backends, func(be Backend) bool { return be.ID == id }); i >= 0 {
			return l, i
		}
	}
	panic(fail(4093, "no such backend"))
}

func (c *Cloud) updateBackend(p params) reply {
	b, port := c.ulb(p), p.port("Port")
	l, i := b.backend(p.need("BackendId"))
	check(b.Kind != ULB4 || port == l.Port, 4118, "backend port differs")
	l.Backends[i].Port = port
	return reply{}
}

func (c *Cloud) releaseBackend(p params) reply {
	l, i := c.ulb(p).backend(p.need("BackendId"))
	check(!l.Backends[i].InRule, codeInRule, "a forwarding rule uses the backend")
	l.Backends = slices.Delete(l.Backends, i, i+1)
	return reply{}
}
