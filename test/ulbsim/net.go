package ulbsim

import "strings"

const shared = "ShareBandwidth"

func (c *Cloud) eip(p params) *EIP {
	e := c.EIP(p.need("EIPId"))
	check(e != nil, 8039, "no such EIP")
	return e
}

func (c *Cloud) resource(p params) *Balancer {
	b := c.Balancer(p.need("ResourceId"))
	check(b != nil && p.need("ResourceType") == "ulb", codeNotFound, "no such resource")
	return b
}

func (c *Cloud) allocateEIP(p params) reply {
	p.need("OperatorName")
	p.need("Bandwidth")
	e := EIP{
		Name: p.name("Name", "EIP"), Remark: p.Get("Remark"), Created: c.now(),
		Operator: p.choice("OperatorName", "Bgp", "International", "BGPPro", "Telecom"),
		PayMode:  p.choice("PayMode", "Bandwidth", "Traffic", shared), Bandwidth: p.number("Bandwidth", 0),
		ChargeType: p.choice("ChargeType", "Month", "Year", "Dynamic"), Quantity: p.number("Quantity", 1),
	}
	if e.PayMode == shared {
		check(e.Bandwidth == 0, 4002, "a shared EIP needs bandwidth 0")
		e.Share = p.need("ShareBandwidthId")
	} else {
		check(e.Bandwidth >= 1 && e.Bandwidth <= 10000 && (e.PayMode != "Traffic" || e.Bandwidth <= 300), 4011, "bandwidth out of range")
	}
	check(len(c.EIPs) < c.EIPQuota, codeQuota, "quota reached")
	return reply{EIPSet: []eipView{viewOfEIP(c.AddEIP(e))}}
}

func viewOfEIP(e *EIP) eipView {
	v := eipView{
		ID: e.ID, Name: e.Name, Remark: e.Remark, Status: "free", PayMode: e.PayMode, ChargeType: e.ChargeType,
		Bandwidth: e.Bandwidth, CreateTime: createTime(e.Created), EIPAddr: []addrView{{e.IP, e.Operator}},
	}
	v.ShareBandwidthSet.ID = e.Share
	if e.BoundTo != "" {
		v.Status, v.Resource.ResourceID = "used", e.BoundTo
	}
	return v
}

func (c *Cloud) describeEIPs(p params) reply {
	all := where(c.EIPs, func(e *EIP) bool { return c.visible(e.Created) && p.matches("EIPIds", e.ID) })
	return reply{TotalCount: len(all), EIPSet: page(c, p, 20, all, viewOfEIP)}
}

func (c *Cloud) bindEIP(p params) reply {
	e, b := c.eip(p), c.resource(p)
	check(e.BoundTo != b.ID, 4154, "the resource already has the EIP")
	check(e.BoundTo == "", 4212, "EIP in use")
	check(!b.Internal, codeBadParam, "an internal ULB takes no EIP")
	e.BoundTo = b.ID
	return reply{}
}

func (c *Cloud) unbindEIP(p params) reply {
	e := c.eip(p)
	check(e.BoundTo == c.resource(p).ID, 4211, "EIP not bound")
	e.BoundTo = ""
	return reply{}
}

func (c *Cloud) resizeEIP(p params) reply {
	e, mbps := c.eip(p), p.number("Bandwidth", 0)
	check(e.PayMode != shared, 4216, "a shared EIP cannot be resized")
	mode := p.choice("PayMode", e.PayMode, "Bandwidth", "Traffic")
	check(mbps >= 1 && mbps <= 800 && (mode != "Traffic" || mbps <= 200), 4011, "bandwidth out of range")
	e.PayMode, e.Bandwidth = mode, mbps
	return reply{}
}

func (c *Cloud) setEIPPayMode(p params) reply {
	p.need("PayMode")
	return c.resizeEIP(p)
}

func (c *Cloud) markEIP(p params) reply {
	e := c.eip(p)
	e.Name, e.Remark = p.name("Name", e.Name), p.text("Remark", e.Remark)
	return reply{}
}

func (c *Cloud) releaseEIP(p params) reply {
	gone := c.eip(p)
	check(gone.BoundTo == "", 4212, "EIP in use")
	c.EIPs = where(c.EIPs, func(e *EIP) bool { return e != gone })
	return reply{}
}

func (c *Cloud) grantFirewall(p params) reply {
	b := c.resource(p)
	check(b.Kind == ULB7 && !b.Internal, codeBadParam, "only an external proxy has a firewall")
	b.Firewall = p.need("FWId")
	return reply{}
}

func (c *Cloud) describeHosts(p params) reply {
	check(p.number("Limit", 20) <= 100, codeBadParam, "bad Limit")
	all := where(c.Hosts, func(h Host) bool { return strings.HasPrefix(h.ID, "uhost-") && p.matches("VPCId", VPC) })
	return reply{TotalCount: len(all), UHostSet: page(c, p, 20, all, func(h Host) hostView {
		return hostView{ID: h.ID, IPSet: []hostIPView{{h.IP, "Private"}}}
	})}
}
