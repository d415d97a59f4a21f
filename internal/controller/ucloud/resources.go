package ucloud

import (
	"context"
	"net/netip"
	"slices"
	"strings"
	"time"

	sdk "github.com/ucloud/ucloud-sdk-go/services/ulb"
	"k8s.io/apimachinery/pkg/types"

	"purelb/internal/base"
	"purelb/internal/model/marks"
)

// balancer is a load balancer as the cloud reports it.
type balancer struct {
	balancerAPI
	id string
	cloudMarks
	// kind is empty for an old ULB that takes both kinds of listener.
	kind marks.CloudKind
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

func (b *balancer) hasEIP(id string) bool {
	return slices.ContainsFunc(b.public, func(p publicAddr) bool { return p.eip == id })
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
	// One of vserver and alb is the listener as the API gave it. An update must send back
	// the settings that no annotation governs, or the API would reset them.
	vserver *sdk.ULBVServerSet
	alb     *sdk.Listener
}

func (l listener) of(uid types.UID) bool { return strings.HasSuffix(l.name, string(uid)) }

// differs reports whether an update would change the listener. The API cannot
// clear text, so text that is no longer wanted is no difference.
func (l listener) differs(want options) bool {
	changed := func(have, want string) bool { return want != "" && have != want }
	return !strings.EqualFold(l.method, want.method) || l.timeout != want.timeout ||
		!strings.EqualFold(l.persistence, want.persistence) || !strings.EqualFold(l.monitor, want.monitor) ||
		changed(l.persistenceInfo, want.persistenceInfo) || changed(l.domain, want.domain) || changed(l.path, want.path) ||
		changed(l.request, want.request) || changed(l.response, want.response)
}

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
	kind             marks.CloudKind
	internal         bool
	subnet, firewall string
	chargeType       string
	quantity         int
}

// balancerAPI makes the calls about one load balancer. They differ between a ULB and an ALB.
type balancerAPI interface {
	mark(ctx context.Context, m cloudMarks) error
	remove(ctx context.Context) error

	listeners(ctx context.Context) ([]listener, error)
	addListener(ctx context.Context, kind marks.CloudKind, name string, f frontend) error
	// updateListener gives l the options o. It makes no call if l has them.
	updateListener(ctx context.Context, l listener, o options) error
	removeListener(ctx context.Context, id string) error

	// addBackends and removeBackends go on past a target that the cloud rejects.
	addBackends(ctx context.Context, l listener, targets []target) error
	removeBackends(ctx context.Context, l listener, backends []backend) error
}

// listed is a *balancer or an *eip.
type listed interface{ resourceID() string }

func (b *balancer) resourceID() string { return b.id }
func (e *eip) resourceID() string      { return e.id }

// A listing returns the resource with this ID, or all if id is empty.
type listing[T listed] = func(ctx context.Context, id string) ([]T, error)

// lookUp asks for one resource by its ID. It returns nil only if a complete
// listing lacks the resource: an empty answer and the "not found" codes also mean "try later".
func lookUp[T listed](ctx context.Context, list listing[T], id string) (T, error) {
	hasID := func(r T) bool { return r.resourceID() == id }
	found, err := list(ctx, id)
	if rejected(err) || err == nil && !slices.ContainsFunc(found, hasID) {
		found, err = list(ctx, "")
	}
	return base.Find(found, hasID), err
}

// confirmRemoved returns nil once a resource is no longer listed. The cloud has agreed
// to the removal, so an empty answer is proof enough.
func confirmRemoved[T listed](ctx context.Context, list listing[T], id, removed string) error {
	left, err := list(ctx, id)
	if rejected(err) {
		left, err = list(ctx, "")
	}
	if slices.ContainsFunc(left, func(r T) bool { return r.resourceID() == id }) {
		return wait("%s is not %s yet", id, removed)
	}
	return err
}

// listingOf returns c.albs or c.ulbs, whichever would show the load balancer with this ID.
func (c *cloud) listingOf(id string) listing[*balancer] {
	if marks.IsALB(id) {
		return c.albs
	}
	return c.ulbs
}

func (c *cloud) balancer(ctx context.Context, id string) (*balancer, error) {
	return lookUp(ctx, c.listingOf(id), id)
}

// balancers lists every ULB and ALB of the project, oldest first.
func (c *cloud) balancers(ctx context.Context) ([]*balancer, error) {
	ulbs, err := c.ulbs(ctx, "")
	if err != nil {
		return nil, err
	}
	albs, err := c.albs(ctx, "")
	if err != nil {
		return nil, err
	}
	all := slices.Concat(ulbs, albs)
	slices.SortStableFunc(all, func(a, b *balancer) int { return a.created.Compare(b.created) })
	return all, nil
}
