package ulbsim

import (
	"fmt"
	"slices"
)

const maxTargets = 20

func (c *Cloud) alb(p params) *Balancer {
	b := c.Balancer(p.need("LoadBalancerId"))
	check(b != nil && b.Kind == ALB, codeNotFound, "no such ALB")
	return b
}

func (c *Cloud) createALB(p params) reply {
	check(len(where(c.Balancers, func(b *Balancer) bool { return b.Kind == ALB })) < 200, codeQuota, "quota reached")
	return reply{LoadBalancerID: c.AddBalancer(Balancer{
		Kind: p.choice("Type", ALB), Name: p.name("Name", "lb"), Remark: p.Get("Remark"), VPC: p.need("VPCId"), Subnet: p.need("SubnetId"),
		ChargeType: p.choice("ChargeType", "Month", "Year", "Dynamic"), Quantity: p.number("Quantity", 1), Created: c.now(),
	}).ID}
}

func (c *Cloud) describeALBs(p params) reply {
	all := where(c.Balancers, func(b *Balancer) bool {
		return b.Kind == ALB && c.visible(b.Created) && p.matches("LoadBalancerIds", b.ID) && p.matches("VPCId", b.VPC)
	})
	check(len(all) > 0 || !p.Has("LoadBalancerIds.0") || c.NotFoundCode == 0, c.NotFoundCode, "lookup failed")
	return reply{TotalCount: len(all), LoadBalancers: page(c, p, 100, all, func(b *Balancer) albView {
		v := albView{
			ID: b.ID, Name: b.Name, Remark: b.Remark, Type: ALB, ChargeType: b.ChargeType, VPC: b.VPC, Subnet: b.Subnet,
			CreateTime: createTime(b.Created), IPInfos: []ipView{{IP: b.PrivateIP, AddressType: "Intranet"}},
		}
		for _, e := range c.BoundTo(b.ID) {
			v.IPInfos = append(v.IPInfos, ipView{e.ID, e.IP, "Internet"})
		}
		return v
	})}
}

// deleteALB takes bound EIPs with it. What the cloud does is not published, and this is the worse case.
func (c *Cloud) deleteALB(p params) reply {
	b := c.alb(p)
	c.EIPs = where(c.EIPs, func(e *EIP) bool { return e.BoundTo != b.ID })
	c.DeleteBalancer(b.ID)
	return reply{}
}

func (c *Cloud) createListener(p params) reply {
	l := Listener{Name: p.name("Name", "listener"), Protocol: p.choice("ListenerProtocol", "HTTP", "HTTPS"), Port: p.port("ListenerPort")}
	return reply{ListenerID: c.addListener(c.alb(p), c.withListenerOptions(l, p))}
}

func (c *Cloud) withListenerOptions(l Listener, p params) Listener {
	l.Method, l.Timeout = proxyOptions(p, "Scheduler", "IdleTimeout")
	l.Persistence, l.PersistenceInfo = "None", p.text("StickinessConfig.CookieName", l.PersistenceInfo)
	if p.Get("StickinessConfig.Enabled") == "true" {
		l.Persistence = p.choice("StickinessConfig.Type", "ServerInsert", "UserDefined")
	}
	l.Monitor = p.choice("HealthCheckConfig.Type", "Port", "HTTP")
	l.Domain, l.Path = p.text("HealthCheckConfig.Domain", l.Domain), p.text("HealthCheckConfig.Path", l.Path)
	l.Console = listenerConsoleOptions(p)
	l.Certificates = p.list("Certificates")
	if l.Protocol == "HTTPS" {
		check(len(l.Certificates) == 1, codeBadParam, "HTTPS needs one certificate")
		check(slices.Contains(c.Certificates, l.Certificates[0]), codeNotFound, "no such certificate")
	} else {
		check(len(l.Certificates) == 0, codeBadParam, "HTTP takes no certificate")
	}
	return l
}

func listenerConsoleOptions(p params) ConsoleOptions {
	const prefix = "HealthCheckConfig."
	o := ConsoleOptions{
		Compression: p.Get("CompressionEnabled") == "true", HTTP2: p.Get("HTTP2Enabled") == "true", SecurityPolicy: p.Get("SecurityPolicyId"),
		TargetProtocol: p.choice("TargetProtocol", "HTTP", "HTTPS", "GRPC"), CheckOff: p.Get(prefix+"Enabled") == "false",
		Check: CheckTuning{
			Port: p.number(prefix+"Port", 0), Interval: p.number(prefix+"Interval", 0), TimeOut: p.number(prefix+"TimeOut", 0),
			UpCounts: p.number(prefix+"UpCounts", 0), DownCounts: p.number(prefix+"DownCounts", 0),
			Method: p.Get(prefix + "Method"), HTTPVersion: p.Get(prefix + "HTTPVersion"), ResponseCode: p.Get(prefix + "ResponseCode"),
		},
	}
	if p.Get("RedirectEnabled") == "true" {
		o.RedirectPort = p.port("RedirectPort")
	}
	return o
}

func (c *Cloud) updateListener(p params) reply {
	l := c.alb(p).listener(p.need("ListenerId"))
	name := p.name("Name", l.Name)
	*l = c.withListenerOptions(*l, p)
	l.Name = name
	return reply{}
}

func (c *Cloud) deleteALBListener(p params) reply {
	p.need("RelatedRedirectDisabled")
	return deleteListener(c.alb(p), p.need("ListenerId"))
}

func (c *Cloud) describeListeners(p params) reply {
	all := c.visibleListeners(p, "LoadBalancerId")
	return reply{TotalCount: len(all), Listeners: page(c, p, 100, all, func(l *Listener) listenerView {
		v := listenerView{
			ID: l.ID, Name: l.Name, ListenerProtocol: l.Protocol, ListenerPort: l.Port, Scheduler: l.Method,
			IdleTimeout: l.Timeout, Targets: targetViews(c.visibleBackends(l)),
			CompressionEnabled: l.Console.Compression, HTTP2Enabled: l.Console.HTTP2, SecurityPolicy: l.Console.SecurityPolicy,
			RedirectEnabled: l.Console.RedirectPort != 0, RedirectPort: l.Console.RedirectPort, TargetProtocol: l.Console.TargetProtocol,
		}
		v.HealthCheckConfig.Enabled, v.HealthCheckConfig.CheckTuning = !l.Console.CheckOff, l.Console.Check
		v.HealthCheckConfig.Type, v.HealthCheckConfig.Domain, v.HealthCheckConfig.Path = l.Monitor, l.Domain, l.Path
		v.StickinessConfig.Type, v.StickinessConfig.CookieName = "ServerInsert", l.PersistenceInfo
		if l.Persistence != "None" {
			v.StickinessConfig.Enabled, v.StickinessConfig.Type = true, l.Persistence
		}
		for _, id := range l.Certificates {
			v.Certificates = append(v.Certificates, certView{ID: id, IsDefault: true})
		}
		return v
	})}
}

func targetViews(backends []Backend) (views []targetView) {
	for _, b := range backends {
		views = append(views, targetView{ID: b.ID, Resource: b.Resource, ResourceType: b.Type, ResourceIP: b.IP, Port: b.Port})
	}
	return views
}

func (c *Cloud) addTargets(p params) reply {
	b := c.alb(p)
	l := b.listener(p.need("ListenerId"))
	var added []Backend
	for i := 0; p.Has(fmt.Sprintf("Targets.%d.ResourceType", i)); i++ {
		added = append(added, c.newBackend(b, l, p, fmt.Sprintf("Targets.%d.", i)))
	}
	check(len(added) > 0 && len(added) <= maxTargets, codeBadParam, "send 1 to 20 targets")
	b.checkRoom(len(added))
	l.Backends = append(l.Backends, added...)
	return reply{Targets: targetViews(added)}
}

func (c *Cloud) removeTargets(p params) reply {
	l, ids := c.alb(p).listener(p.need("ListenerId")), p.list("Ids")
	check(len(ids) > 0 && len(ids) <= maxTargets, codeBadParam, "send 1 to 20 targets")
	rest := where(l.Backends, func(b Backend) bool { return !slices.Contains(ids, b.ID) })
	check(len(rest)+len(ids) == len(l.Backends), codeNotFound, "no such target")
	check(!slices.ContainsFunc(l.Backends, func(b Backend) bool { return b.InRule && slices.Contains(ids, b.ID) }), codeInRule, "a forwarding rule uses the target")
	l.Backends = rest
	return reply{}
}
