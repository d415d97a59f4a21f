package ucloud

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/base"
	"purelb/internal/base/safetext"
	"purelb/internal/model/marks"
)

const annotationPrefix = marks.CloudAnnotationPrefix

// Annotation names, without the prefix.
const (
	annID              = "id"
	annProvisioned     = "id-provision"
	annType            = "type"
	annListenType      = "listentype"
	annSubnet          = "subnet-id"
	annFirewall        = "firewall-id"
	annPayMode         = "paymode"
	annQuantity        = "quantity"
	annRemoveCordoned  = "remove-unscheduled-backend"
	annProtocol        = "vserver-protocol"
	annMethod          = "vserver-method"
	annTimeout         = "vserver-client-timeout"
	annPersistence     = "vserver-session-persistence-type"
	annPersistenceInfo = "vserver-session-persistence-info"
	annSSLPorts        = "vserver-ssl-port"
	annSSLCert         = "vserver-ssl-cert"
	annMonitor         = "vserver-monitor-type"
	annMonitorDomain   = "vserver-monitor-domain"
	annMonitorPath     = "vserver-monitor-path"
	annMonitorRequest  = "vserver-monitor-reqmsg"
	annMonitorResponse = "vserver-monitor-respmsg"
	annDirect          = "vserver-enable-direct-endpoint"
	annEIPPayMode      = "eip-paymode"
	annEIPShare        = "eip-sharebandwidthid"
	annEIPBandwidth    = "eip-bandwidth"
	annEIPChargeType   = "eip-chargetype"
	annEIPQuantity     = "eip-quantity"
	annEIPOperator     = "eip-operator-name"
)

// oldSpellings appear in the vendor's older examples.
var oldSpellings = map[string]string{annListenType: "vserver-listentype", annSSLCert: "ssl-cert"}

var eipAnnotations = []string{annEIPPayMode, annEIPShare, annEIPBandwidth, annEIPChargeType, annEIPQuantity, annEIPOperator}

// Values that the API and the code both spell out.
const (
	protoTCP   = "TCP"
	protoUDP   = "UDP"
	protoHTTP  = "HTTP"
	protoHTTPS = "HTTPS"

	forwarding = "PacketsTransmit"
	proxying   = "RequestProxy"
	albType    = "Application"

	persistNone = "None"
	persistUser = "UserDefined"

	monitorPort   = "Port"
	monitorPath   = "Path"
	monitorCustom = "Customize"

	payBandwidth = "Bandwidth"
	payTraffic   = "Traffic"
	payShared    = "ShareBandwidth"
	chargeMonth  = "Month"
	chargeHourly = "Dynamic"
)

const maxText = 255

var kindOfListenType = map[string]marks.CloudKind{forwarding: marks.ULB4, proxying: marks.ULB7, albType: marks.ALB}

// isID reports whether text has only the characters of the cloud's IDs, and at most limit of them.
func isID(text string, limit int) bool {
	const allowed = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-"
	return len(text) <= limit && strings.Trim(text, allowed) == ""
}

// spec is a Service's annotations in the API's spelling. A field is zero where
// its annotation is absent, empty or invalid.
type spec struct {
	// given holds the text of each annotation that has one.
	given map[string]string
	// invalid holds the annotations whose value was refused.
	invalid map[string]bool
	// unknown lists the annotations with our prefix that mean nothing to us.
	unknown []string

	id, provisioned  string
	kind             marks.CloudKind
	internal         bool
	subnet, firewall string
	chargeType       string
	quantity         int
	removeCordoned   bool
	direct           bool
	protocol         string
	sslPorts         []int
	options          options
	eip              eipSpec
}

// options are the settings of a listener that can change in place.
type options struct {
	method                       string
	timeout                      int
	persistence, persistenceInfo string
	monitor                      string
	domain, path                 string
	request, response            string
	cert                         string
}

type eipSpec struct {
	payMode, share, chargeType, operator string
	bandwidth, quantity                  int
}

// parseSpec reads every annotation. With an error it still returns the valid ones.
func parseSpec(svc *corev1.Service) (*spec, error) {
	r := reader{unread: map[string]string{}, given: map[string]string{}, invalid: map[string]bool{}}
	for key, value := range svc.Annotations {
		if name, ok := strings.CutPrefix(key, annotationPrefix); ok {
			r.unread[name] = value
		}
	}
	s := &spec{
		given:          r.given,
		invalid:        r.invalid,
		id:             r.balancerID(annID),
		provisioned:    r.balancerID(annProvisioned),
		kind:           kindOfListenType[r.choice(annListenType, forwarding, proxying, albType)],
		internal:       r.choice(annType, "outer", "inner") == "inner",
		subnet:         r.id(annSubnet),
		firewall:       r.id(annFirewall),
		chargeType:     r.choice(annPayMode, chargeMonth, "Year", chargeHourly),
		quantity:       r.number(annQuantity, 1, 120),
		removeCordoned: r.choice(annRemoveCordoned, "true", "false") == "true",
		direct:         r.choice(annDirect, "true", "false") == "true",
		protocol:       r.choice(annProtocol, protoTCP, protoUDP, "TCP/UDP", protoHTTP, protoHTTPS),
		sslPorts:       r.ports(annSSLPorts),
		options:        r.options(),
		eip:            r.eip(),
	}
	s.unknown = slices.Sorted(maps.Keys(r.unread))
	return s, errors.Join(r.errs...)
}

func (s *spec) has(name string) bool { return s.given[name] != "" }

func (s *spec) wantsHTTP() bool { return s.protocol == protoHTTP || s.protocol == protoHTTPS }

// onNLB reports whether the annotations are for a network load balancer, which later releases of UK8S's plugin make.
func (s *spec) onNLB() bool {
	return strings.EqualFold(s.given[annListenType], "network") ||
		strings.HasPrefix(s.given[annID], "nlb-") || strings.HasPrefix(s.given[annProvisioned], "nlb-")
}

// impliedKind is the kind that a new load balancer would have.
func (s *spec) impliedKind() marks.CloudKind {
	switch {
	case s.kind != "":
		return s.kind
	case s.wantsHTTP():
		return marks.ULB7
	}
	return marks.ULB4
}

// quote names an annotation and its value, for a message.
func (s *spec) quote(name string) string { return quoteAnnotation(name, s.given[name]) }

func quoteAnnotation(name, value string) string {
	if value == "" {
		return fmt.Sprintf("annotation %s%s (not set)", annotationPrefix, name)
	}
	return fmt.Sprintf("annotation %s%s=%s", annotationPrefix, name, safetext.Quote(value))
}

// reader consumes annotations and collects what is wrong with them.
type reader struct {
	unread, given map[string]string
	invalid       map[string]bool
	errs          []error
}

func (r *reader) fail(name, fix string) {
	r.invalid[name] = true
	r.errs = append(r.errs, refuse("%s: %s", quoteAnnotation(name, r.given[name]), fix))
}

func (r *reader) text(name string) string {
	value := r.unread[name]
	delete(r.unread, name)
	if old, ok := oldSpellings[name]; ok {
		value = cmp.Or(value, r.unread[old])
		if r.unread[old] == "" || strings.EqualFold(value, r.unread[old]) {
			delete(r.unread, old) // One that disagrees stays, and is reported.
		}
	}
	r.given[name] = value
	if len(value) > maxText {
		r.fail(name, fmt.Sprintf("use at most %d bytes", maxText))
		return ""
	}
	return value
}

func (r *reader) word(name string) string { return strings.TrimSpace(r.text(name)) }

func (r *reader) choice(name string, choices ...string) string {
	value := r.word(name)
	choice := base.Find(choices, func(c string) bool { return strings.EqualFold(c, value) })
	if value != "" && choice == "" {
		r.fail(name, "use one of "+strings.ToLower(strings.Join(choices, ", ")))
	}
	return choice
}

func (r *reader) number(name string, lowest, highest int) int {
	value := r.word(name)
	if value == "" {
		return 0
	}
	n, err := strconv.Atoi(value)
	if err != nil || n < lowest || n > highest {
		r.fail(name, fmt.Sprintf("use a whole number from %d to %d", lowest, highest))
		return 0
	}
	return n
}

func (r *reader) id(name string) string {
	value := r.word(name)
	if value != "" && (!isID(value, 64) || value[0] == '_' || value[0] == '-') {
		r.fail(name, "use one resource ID, as the console shows it")
		return ""
	}
	return value
}

func (r *reader) balancerID(name string) string {
	id := r.id(name)
	if id != "" && !marks.IsALB(id) && !strings.HasPrefix(id, "ulb-") {
		r.fail(name, "use an ID that starts with ulb- or alb-; NLB is not supported")
		return ""
	}
	return id
}

func (r *reader) ports(name string) (ports []int) {
	value := r.word(name)
	if value == "" {
		return nil
	}
	for field := range strings.SplitSeq(value, ",") {
		n, err := strconv.ParseUint(strings.TrimSpace(field), 10, 16)
		if err != nil || n == 0 {
			r.fail(name, "use Service port numbers with commas between them, as in 443,8443")
			return nil
		}
		ports = append(ports, int(n))
	}
	return ports
}

func (r *reader) options() options {
	o := options{
		method: r.choice(annMethod, "Roundrobin", "Source", "WeightRoundrobin", "Backup",
			"ConsistentHash", "SourcePort", "ConsistentHashPort", "Leastconn"),
		timeout:         r.number(annTimeout, 0, 86400),
		persistence:     r.choice(annPersistence, persistNone, "ServerInsert", persistUser),
		persistenceInfo: r.word(annPersistenceInfo),
		monitor:         r.choice(annMonitor, monitorPort, monitorPath, protoHTTP, monitorCustom),
		domain:          r.word(annMonitorDomain),
		path:            rooted(r.word(annMonitorPath)),
		request:         r.text(annMonitorRequest),
		response:        r.text(annMonitorResponse),
		cert:            r.id(annSSLCert),
	}
	if o.monitor == protoHTTP { // The ALB's name for the same check.
		o.monitor = monitorPath
	}
	if o.persistence == persistUser && o.persistenceInfo == "" {
		r.fail(annPersistence, "also set "+annPersistenceInfo+" to the key")
	}
	return o
}

func rooted(path string) string { return "/" + strings.TrimPrefix(path, "/") }

func (r *reader) eip() eipSpec {
	e := eipSpec{
		payMode:    r.choice(annEIPPayMode, payBandwidth, payTraffic, payShared),
		share:      r.id(annEIPShare),
		chargeType: r.choice(annEIPChargeType, chargeMonth, "Year", chargeHourly),
		operator:   r.choice(annEIPOperator, "Bgp", "International", "BGPPro", "Telecom"),
		quantity:   r.number(annEIPQuantity, 1, 120),
	}
	switch e.payMode {
	case payShared:
		if e.share == "" {
			r.fail(annEIPPayMode, "also set "+annEIPShare)
		}
		e.bandwidth = r.number(annEIPBandwidth, 0, 10000)
	case payTraffic:
		e.bandwidth = r.number(annEIPBandwidth, 1, 300)
	default:
		e.bandwidth = r.number(annEIPBandwidth, 1, 10000)
	}
	return e
}
