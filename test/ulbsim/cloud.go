package ulbsim

import (
	"fmt"
	"slices"
	"time"
)

// The kinds of load balancer, as the API spells them.
const (
	ULB4 = "PacketsTransmit"
	ULB7 = "RequestProxy"
	ALB  = "Application"
)

// Cloud is one project's resources, and the ways in which the API may behave.
type Cloud struct {
	Balancers []*Balancer
	EIPs      []*EIP
	Hosts     []Host
	// Certificates are the IDs that exist.
	Certificates []string

	// PageLimit is the most that a page holds, whatever the caller asks for.
	PageLimit int
	// Lag is how long a new resource is missing from reads.
	Lag time.Duration
	// NotFoundCode is the RetCode for reading an unknown load balancer. Zero gives an empty list.
	NotFoundCode        int
	ULB7Quota, EIPQuota int

	now    func() time.Time
	serial int
}

// Balancer is a ULB or an ALB.
type Balancer struct {
	ID, Name, Remark      string
	Kind                  string
	Internal              bool
	PrivateIP             string
	VPC, Subnet, Firewall string
	ChargeType            string
	Quantity              int
	Created               time.Time
	Listeners             []*Listener
}

// Listener is a VServer or an ALB's listener.
type Listener struct {
	ID, Name, Protocol           string
	Port                         int
	Method                       string
	Timeout                      int
	Persistence, PersistenceInfo string
	Monitor, Domain, Path        string
	Request, Response            string
	Console                      ConsoleOptions
	Certificates                 []string
	Created                      time.Time
	Backends                     []Backend
}

// ConsoleOptions are the options of a listener that no annotation sets. An update resets each that it does not send.
type ConsoleOptions struct {
	Compression, HTTP2 bool
	RedirectPort       int
	SecurityPolicy     string
	// The rest are an ALB's.
	TargetProtocol string
	CheckOff       bool
	Check          CheckTuning
}

// CheckTuning is the detail of an ALB's health check, under the API's names.
type CheckTuning struct {
	Port, Interval, TimeOut, UpCounts, DownCounts int
	Method, HTTPVersion, ResponseCode             string
}

// Backend is a backend or a target. Resource is empty for the type IP.
type Backend struct {
	ID, Type, Resource, IP string
	Port                   int
	// InRule means that a user's forwarding rule holds it, so it cannot be removed.
	InRule  bool
	Created time.Time
}

// EIP is a public address.
type EIP struct {
	ID, IP, Name, Remark                 string
	Operator, PayMode, ChargeType, Share string
	Bandwidth, Quantity                  int
	BoundTo                              string
	Created                              time.Time
}

// Host is a virtual or physical machine in the VPC.
type Host struct{ ID, IP string }

func (c *Cloud) newID(prefix string) string {
	c.serial++
	return fmt.Sprintf("%s-%d", prefix, c.serial)
}

// AddBalancer adds a load balancer. It fills in the IDs, the address and, if they are empty, the network.
func (c *Cloud) AddBalancer(b Balancer) *Balancer {
	if b.Kind == ALB {
		b.ID = c.newID("alb")
	} else {
		b.ID = c.newID("ulb")
	}
	if b.Kind == ALB || b.Internal {
		b.PrivateIP = fmt.Sprintf("10.9.%d.%d", c.serial/250, c.serial%250+1)
	}
	if b.VPC == "" {
		b.VPC, b.Subnet = VPC, Subnet
	}
	for _, l := range b.Listeners {
		l.ID = c.newID("listener")
	}
	c.Balancers = append(c.Balancers, &b)
	return &b
}

// AddEIP adds an EIP. It fills in the ID and the address, which is from a range kept for tests.
func (c *Cloud) AddEIP(e EIP) *EIP {
	e.ID = c.newID("eip")
	e.IP = fmt.Sprintf("198.18.%d.%d", c.serial/250, c.serial%250+1)
	c.EIPs = append(c.EIPs, &e)
	return &e
}

// Balancer returns the load balancer with this ID, or nil.
func (c *Cloud) Balancer(id string) *Balancer {
	return find(c.Balancers, func(b *Balancer) bool { return b.ID == id })
}

// EIP returns the EIP with this ID, or nil.
func (c *Cloud) EIP(id string) *EIP { return find(c.EIPs, func(e *EIP) bool { return e.ID == id }) }

// BoundTo returns the EIPs of a load balancer.
func (c *Cloud) BoundTo(id string) []*EIP {
	return where(c.EIPs, func(e *EIP) bool { return e.BoundTo == id })
}

// DeleteBalancer removes a load balancer and unbinds its EIPs.
func (c *Cloud) DeleteBalancer(id string) {
	for _, e := range c.BoundTo(id) {
		e.BoundTo = ""
	}
	c.Balancers = where(c.Balancers, func(b *Balancer) bool { return b.ID != id })
}

// Copy returns a load balancer that shares nothing with b.
func (b *Balancer) Copy() Balancer {
	out := *b
	out.Listeners = nil
	for _, l := range b.Listeners {
		c := *l
		c.Certificates, c.Backends = slices.Clone(l.Certificates), slices.Clone(l.Backends)
		out.Listeners = append(out.Listeners, &c)
	}
	return out
}

func (c *Cloud) visible(created time.Time) bool { return c.now().Sub(created) >= c.Lag }

func (c *Cloud) visibleBackends(l *Listener) []Backend {
	return where(l.Backends, func(b Backend) bool { return c.visible(b.Created) })
}

func find[T any](items []*T, match func(*T) bool) *T {
	if i := slices.IndexFunc(items, match); i >= 0 {
		return items[i]
	}
	return nil
}

func where[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}
