package ucloud

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/base/safetext"
	"purelb/internal/model/marks"
)

// maxListeners is the published quota of a ULB7 and an ALB. A ULB4 has none published.
const maxListeners = 50

// frontend is a listener that a Service wants.
type frontend struct {
	protocol string
	port     int
	options
}

// plan is what a Service asks of one kind of load balancer.
type plan struct {
	frontends []frontend
	warnings
}

// planner checks a spec against a kind. A setting that would expose or break
// the Service if it were dropped is refused; any other is reported as ignored.
type planner struct {
	*spec
	svc      *corev1.Service
	kind     marks.CloudKind
	internal bool
	plan
	errs []error
}

// planFor decides the listeners of svc on a load balancer of this kind and mode.
func (s *spec) planFor(svc *corev1.Service, kind marks.CloudKind, internal bool) (plan, error) {
	p := planner{spec: s, svc: svc, kind: kind, internal: internal}
	p.checkService()
	p.checkProtocol()
	p.checkTLS()
	p.checkBalancer()
	p.checkEIP()
	common := p.commonOptions()
	for _, port := range svc.Spec.Ports {
		p.addPort(port, common)
	}
	p.checkMonitor()
	return p.plan, errors.Join(p.errs...)
}

func (p *planner) refuse(name, fix string) {
	p.errs = append(p.errs, refuse("%s: %s", p.quote(name), fix))
}

func (p *planner) ignore(why string, names ...string) { p.warnings.ignore(p.spec, why, names...) }

func (p *planner) layer7() bool { return p.kind == marks.ALB || p.kind == marks.ULB7 && p.wantsHTTP() }

func (p *planner) checkService() {
	spec := &p.svc.Spec
	switch {
	case !slices.Contains(spec.IPFamilies, corev1.IPv6Protocol):
	case len(spec.IPFamilies) == 1:
		p.errs = append(p.errs, refuse("spec.ipFamilies=[IPv6]: cloud load balancers are IPv4 only; add IPv4, or name an address pool"))
	default:
		p.warn(reasonIgnored, "IPv6 in spec.ipFamilies has no effect: cloud load balancers are IPv4 only")
	}
	if p.kind != marks.ULB4 && len(spec.Ports) > maxListeners {
		p.errs = append(p.errs, refuse("spec.ports has %d ports and %s takes %d: split the Service", len(spec.Ports), p.kind, maxListeners))
	}
	if req, _ := marks.ReadRequest(p.svc); req.Pool != "" || len(req.Addresses) > 0 && !req.FromSpec {
		p.warn(reasonIgnored, "the annotation that names a pool or an address has no effect while the Service has a cloud address: set spec.type to ClusterIP and back to move it")
	}
	if spec.LoadBalancerIP != "" {
		p.warn(reasonIgnored, "spec.loadBalancerIP=%s has no effect: bind that address to a load balancer and name it in %s", safetext.Quote(spec.LoadBalancerIP), annotationPrefix+annID)
	}
	p.checkSourceRanges()
	for _, mistake := range marks.CheckAnnotations("Service", p.svc.Annotations) {
		p.warn(reasonIgnored, "%s", mistake)
	}
	for _, name := range p.unknown {
		p.warn(reasonIgnored, "annotation %s%s has no effect: it is unknown, or an old spelling of one that is also set", annotationPrefix, name)
	}
}

// checkSourceRanges keeps a Service that asks for some clients only from being opened to all. Refusing would not
// close one that is served already, and a firewall or a load balancer of the user's may well do the filtering.
func (p *planner) checkSourceRanges() {
	var problem string
	switch inSpec := len(p.svc.Spec.LoadBalancerSourceRanges) > 0; {
	case inSpec && p.kind != marks.ULB4:
		problem = fmt.Sprintf("spec.loadBalancerSourceRanges has no effect: %s hides the client's address from kube-proxy; use a ULB4, or a cloud firewall", p.kind)
	case !inSpec && p.svc.Annotations[corev1.AnnotationLoadBalancerSourceRangesKey] != "":
		problem = fmt.Sprintf("annotation %s has no effect: use spec.loadBalancerSourceRanges on a ULB4, or a cloud firewall", corev1.AnnotationLoadBalancerSourceRangesKey)
	default:
		return
	}
	switch {
	case p.firewall != "" || p.id != "":
		p.warn(reasonIgnored, "%s", problem)
	case len(p.svc.Status.LoadBalancer.Ingress) > 0:
		p.warn(reasonExposed, "every client can connect, since %s, or remove the ranges", problem)
	default:
		p.errs = append(p.errs, refuse("every client could connect, since %s, or remove the ranges", problem))
	}
}

func (p *planner) checkProtocol() {
	switch {
	case p.kind == marks.ULB4 && p.wantsHTTP():
		p.refuse(annProtocol, "a ULB4 carries only TCP and UDP; use tcp, or a load balancer with listentype requestproxy")
	case p.kind == marks.ALB && p.protocol != "" && !p.wantsHTTP():
		p.refuse(annProtocol, "an ALB carries only HTTP and HTTPS; use http or https")
	}
}

func (p *planner) checkTLS() {
	switch {
	case len(p.sslPorts) == 0 && p.options.cert == "":
		if p.protocol == protoHTTPS {
			p.refuse(annProtocol, "every port would serve plain HTTP; also set "+annSSLPorts+" and "+annSSLCert+", or use http")
		}
	case len(p.sslPorts) == 0:
		p.refuse(annSSLCert, "also set "+annSSLPorts)
	case p.options.cert == "":
		p.refuse(annSSLPorts, "also set "+annSSLCert)
	case !p.layer7():
		p.refuse(annSSLPorts, "TLS needs "+annProtocol+" https, on a ULB7 or an ALB")
	}
	for _, n := range p.sslPorts {
		if !slices.ContainsFunc(p.svc.Spec.Ports, func(port corev1.ServicePort) bool { return int(port.Port) == n }) {
			p.warn(reasonIgnored, "port %d in %s has no effect: spec.ports does not have it", n, p.quote(annSSLPorts))
		}
	}
}

func (p *planner) checkBalancer() {
	if p.firewall != "" && (p.kind != marks.ULB7 || p.internal) {
		p.refuse(annFirewall, "only an external ULB7 takes a firewall; remove the annotation")
	}
	if p.removeCordoned && p.toPods(p.kind) {
		p.ignore("the ALB sends to pods, wherever they run", annRemoveCordoned)
	}
	switch {
	case p.kind != marks.ALB:
		p.ignore("only an ALB is billed", annPayMode, annQuantity)
		if p.direct {
			p.ignore("only an ALB can send to pods", annDirect)
		}
	case p.chargeType == chargeHourly:
		p.ignore("hourly billing buys no periods", annQuantity)
	case p.id != "":
		p.ignore("nothing is bought for a load balancer that you name", annQuantity)
	}
}

func (p *planner) checkEIP() {
	if p.internal {
		p.ignore("an internal load balancer has no EIP", eipAnnotations...)
		return
	}
	if p.eip.payMode != payShared {
		p.ignore(annEIPPayMode+" is not sharebandwidth", annEIPShare)
	} else if p.eip.bandwidth > 0 {
		p.ignore("a shared EIP has the bandwidth of its pool", annEIPBandwidth)
	}
	if p.eip.chargeType == chargeHourly {
		p.ignore("hourly billing buys no periods", annEIPQuantity)
	}
}

// commonOptions returns the options that do not depend on a port's protocol.
func (p *planner) commonOptions() options {
	o := options{
		method:      cmp.Or(p.options.method, "Roundrobin"),
		timeout:     p.options.timeout,
		persistence: cmp.Or(p.options.persistence, persistNone),
		monitor:     monitorPort,
	}
	if p.kind == marks.ULB4 {
		p.checkForwarding(o)
	} else {
		p.checkProxying(&o)
	}
	if o.persistence == persistUser {
		o.persistenceInfo = p.options.persistenceInfo
	} else {
		p.ignore("the persistence type is not userdefined", annPersistenceInfo)
	}
	return o
}

func (p *planner) checkForwarding(o options) {
	if o.method == "Leastconn" {
		p.refuse(annMethod, "a ULB4 does not count connections; use roundrobin, source or consistenthash")
	}
	switch {
	case o.timeout == 0:
		if o.persistence != persistNone {
			p.ignore("on a ULB4 it needs "+annTimeout+" from 60 to 900", annPersistence)
		}
	case o.timeout < 60 || o.timeout > 900:
		p.refuse(annTimeout, "on a ULB4 use 0, or 60 to 900")
	case o.persistence == persistNone:
		p.ignore("on a ULB4 it needs "+annPersistence+" other than none", annTimeout)
	}
}

func (p *planner) checkProxying(o *options) {
	if slices.Contains([]string{"ConsistentHash", "SourcePort", "ConsistentHashPort"}, o.method) {
		p.refuse(annMethod, "only a ULB4 has this method; use roundrobin, source or leastconn")
	}
	if o.timeout == 0 && p.has(annTimeout) {
		p.refuse(annTimeout, "on a ULB7 or an ALB use 1 to 86400")
	}
	o.timeout = cmp.Or(o.timeout, 60)
}

func (p *planner) addPort(port corev1.ServicePort, o options) {
	f := frontend{protocol: string(cmp.Or(port.Protocol, corev1.ProtocolTCP)), port: int(port.Port), options: o}
	switch {
	case f.protocol != protoTCP && (f.protocol != protoUDP || p.kind != marks.ULB4):
		p.errs = append(p.errs, refuse("spec.ports: port %d is %s, which %s does not carry; move it to another Service", f.port, f.protocol, p.kind))
	case port.NodePort == 0 && p.kind != marks.ULB4 && !p.toPods(p.kind):
		p.errs = append(p.errs, refuse("spec.ports: port %d has no nodePort, which %s sends to; set spec.allocateLoadBalancerNodePorts to true", f.port, p.kind))
	}
	switch {
	case p.layer7():
		f.protocol = protoHTTP
		if slices.Contains(p.sslPorts, f.port) {
			f.protocol, f.cert = protoHTTPS, p.options.cert
		}
		if p.options.monitor == monitorPath {
			f.monitor, f.domain, f.path = monitorPath, p.options.domain, p.options.path
		}
	case f.protocol == protoUDP && p.options.monitor == monitorCustom:
		f.monitor, f.request, f.response = monitorCustom, p.options.request, p.options.response
	}
	p.frontends = append(p.frontends, f)
}

func (p *planner) checkMonitor() {
	uses := func(monitor string) bool {
		return slices.ContainsFunc(p.frontends, func(f frontend) bool { return f.monitor == monitor })
	}
	if m := p.options.monitor; m != "" && m != monitorPort && !uses(m) {
		p.ignore("path checks are for HTTP ports and customize is for UDP ports; the port is checked instead", annMonitor)
	}
	if !uses(monitorPath) {
		p.ignore("no port has a path check", annMonitorDomain, annMonitorPath)
	}
	if !uses(monitorCustom) {
		p.ignore("no port has a customize check", annMonitorRequest, annMonitorResponse)
	}
}

// toPods reports whether the backends are pods rather than nodes.
func (s *spec) toPods(kind marks.CloudKind) bool { return s.direct && kind == marks.ALB }
