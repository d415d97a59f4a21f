package ucloud

import (
	"context"
	"net/netip"
	"slices"
	"strings"
	"time"

	sdk "github.com/ucloud/ucloud-sdk-go/services/ulb"
	"github.com/ucloud/ucloud-sdk-go/ucloud/request"
	"github.com/ucloud/ucloud-sdk-go/ucloud/response"
	"k8s.io/apimachinery/pkg/types"

	"purelb/internal/base"
)

// balancer is a load balancer as the cloud reports it.
type balancer struct {
	id string
	cloudMarks
	// kind is empty for an old ULB that takes both kinds of listener.
	kind Kind
	// internal is a ULB's mode. An ALB has none.
	internal    bool
	vpc, subnet string
	firewalls   []string
	chargeType  string
	created     time.Time
	private     []netip.Addr
	public      []publicAddr
}

type publicAddr struct {
	eip  string
	addr netip.Addr
}

func (b *balancer) addresses(internal bool) []netip.Addr {
	if internal {
		return slices.Clone(b.private)
	}
	return base.Map(b.public, func(p publicAddr) netip.Addr { return p.addr })
}

func (b *balancer) addPublic(eip, text string) {
	if addr, ok := ipv4(text); ok {
		b.public = append(b.public, publicAddr{eip, addr})
	}
}

func (b *balancer) addPrivate(text string) {
	if addr, ok := ipv4(text); ok {
		b.private = append(b.private, addr)
	}
}

func ipv4(text string) (netip.Addr, bool) {
	addr, err := netip.ParseAddr(text)
	return addr, err == nil && addr.Is4()
}

// listener is a VServer of a ULB or a listener of an ALB.
type listener struct {
	id, name string
	frontend
	certs    []string
	backends []backend
	extras   extras
}

// extras are settings that no annotation governs. An update must send them
// back, or the API would reset them.
type extras struct {
	compression, http2 bool
	redirectPort       int
	redirect           bool
	securityPolicy     string
	// targetProtocol and check are an ALB's.
	targetProtocol string
	check          sdk.HealthCheckConfigSet
}

func (l listener) of(uid types.UID) bool { return strings.HasSuffix(l.name, string(uid)) }

// transport is the protocol on the wire, which decides whether two ports clash.
func (f frontend) transport() string {
	if f.protocol == protoUDP {
		return protoUDP
	}
	return protoTCP
}

// target is where a listener sends: a host by resource ID, or a pod by address.
type target struct {
	host string
	pod  netip.Addr
	port int
}

func (t target) String() string {
	if t.host != "" {
		return t.host
	}
	return t.pod.String()
}

func (t target) resourceType() string {
	switch {
	case t.host == "":
		return "IP"
	case strings.HasPrefix(t.host, "uphost-"):
		return "UPM"
	}
	return "UHost"
}

// backend is a target that a listener has.
type backend struct {
	id string
	target
	addr netip.Addr
}

func newBackend(id, resourceType, resourceID, ip string, port int) backend {
	b := backend{id: id, target: target{host: resourceID, port: port}}
	b.addr, _ = ipv4(ip)
	if resourceType == "IP" {
		b.host, b.pod = "", b.addr
	}
	return b
}

// order is a load balancer to create.
type order struct {
	cloudMarks
	kind             Kind
	internal         bool
	subnet, firewall string
	chargeType       string
	quantity         int
}

// product is what the ULB and ALB halves of the API have in common.
type product interface {
	// list returns the load balancer with this ID, or all if it is empty.
	list(ctx context.Context, id string) ([]*balancer, error)
	create(ctx context.Context, o order) (string, error)
	mark(ctx context.Context, lb string, m cloudMarks) error
	remove(ctx context.Context, lb string) error

	listeners(ctx context.Context, lb string) ([]listener, error)
	addListener(ctx context.Context, lb string, kind Kind, name string, f frontend) error
	// updateListener gives l the options o. It makes no call if it has them.
	updateListener(ctx context.Context, lb string, l listener, o options) error
	removeListener(ctx context.Context, lb, id string) error

	// addBackends and removeBackends go on past a target that the cloud objects to.
	addBackends(ctx context.Context, lb string, l listener, targets []target) error
	removeBackends(ctx context.Context, lb string, l listener, backends []backend) error
}

func (c *cloud) productOf(id string) product { return c.product(isALB(id)) }

func (c *cloud) product(alb bool) product {
	if alb {
		return albAPI{c}
	}
	return ulbAPI{c}
}

// lookUp asks for one resource by its ID. It returns nil only if a complete
// listing lacks the resource: an empty answer and the "not found" codes also mean "try later".
func lookUp[T any](ctx context.Context, list func(context.Context, string) ([]*T, error), id string, hasID func(*T) bool) (*T, error) {
	found, err := list(ctx, id)
	if objected(err) || err == nil && !slices.ContainsFunc(found, hasID) {
		found, err = list(ctx, "")
	}
	return base.Find(found, hasID), err
}

func (c *cloud) balancer(ctx context.Context, id string) (*balancer, error) {
	return lookUp(ctx, c.productOf(id).list, id, func(b *balancer) bool { return b.id == id })
}

// balancers lists every ULB and ALB of the project, oldest first.
func (c *cloud) balancers(ctx context.Context) ([]*balancer, error) {
	ulbs, err := ulbAPI{c}.list(ctx, "")
	if err != nil {
		return nil, err
	}
	albs, err := albAPI{c}.list(ctx, "")
	if err != nil {
		return nil, err
	}
	all := slices.Concat(ulbs, albs)
	slices.SortStableFunc(all, func(a, b *balancer) int { return a.created.Compare(b.created) })
	return all, nil
}

// write makes a call whose reply holds nothing of use.
func (c *cloud) write(ctx context.Context, action string, req request.Common) error {
	return c.call(ctx, action, req, new(response.CommonBase))
}

// differs reports whether an update would change the listener. The API cannot
// clear text, so text that is no longer wanted is no difference.
func (l listener) differs(want options) bool {
	changed := func(have, want string) bool { return want != "" && have != want }
	return !strings.EqualFold(l.method, want.method) || l.timeout != want.timeout ||
		!strings.EqualFold(l.persistence, want.persistence) || !strings.EqualFold(l.monitor, want.monitor) ||
		changed(l.persistenceInfo, want.persistenceInfo) || changed(l.domain, want.domain) || changed(l.path, want.path) ||
		changed(l.request, want.request) || changed(l.response, want.response)
}
