package allocator

import (
	"net/netip"
	"slices"

	"purelb/internal/model"
	"purelb/internal/model/marks"
)

// A Lessor is the source of addresses for all DHCP pools. Like a Source it answers Claims with Ledger.Grant, and
// must not block. Unlike one, it can lose an address, and needs no finalizer, since a forgotten lease ends by itself.
type Lessor interface {
	// Pending says why c has not been granted: see ErrPending.
	Pending(c *Claim) error
	// Lease names the pool from which addr is leased, or is empty. lost says why the Services must give it up.
	Lease(addr netip.Addr) (pool, lost string)
	// Trouble says why a pool does not work. Its Reason is empty if the pool works.
	Trouble(pool *model.Pool) model.Problem
}

// noLessor serves a Ledger that only explains.
type noLessor struct{}

func (noLessor) Pending(*Claim) error                 { return ErrPending }
func (noLessor) Lease(netip.Addr) (pool, lost string) { return "", "" }
func (noLessor) Trouble(*model.Pool) model.Problem    { return model.Problem{} }

// SetLessor must come before the first decision.
func (l *Ledger) SetLessor(lessor Lessor) { l.lessor = lessor }

// Unanswered returns the claims on a pool that need a lease of their own, in turn. The others have been
// granted, or will join a sharer's address at their next decision.
func (l *Ledger) Unanswered(pool *model.Pool) []*Claim {
	return slices.DeleteFunc(l.Claims(pool.Name), func(c *Claim) bool {
		return c.granted.IsValid() || c.Account.SharingKey() != "" && slices.ContainsFunc(l.shared(c.Account, pool, c.Family), c.accepts)
	})
}

// SharingKey returns the key by which a's Service shares whatever address it gets, or "".
func (a *Account) SharingKey() string {
	if a.sharingKey == marks.SharedByAddress {
		return ""
	}
	return a.sharingKey
}

// Pool names the pool that c is on.
func (c *Claim) Pool() string { return c.pool }

func (l *Ledger) isDHCP(pool string) bool {
	p := l.cfg.Pool(pool)
	return p != nil && p.DHCP != nil
}

func onlyIPv4(pool *model.Pool) error {
	return refuse(causeFamily, pool.Name, "pool %q leases only IPv4 addresses: change the Service's ipFamilies or ipFamilyPolicy, or use another pool", pool.Name)
}

// leftByKubeVIP reports whether the Service's status holds a lease of kube-vip's, which a DHCP pool can replace.
func (l *Ledger) leftByKubeVIP(a *Account, req marks.Request) bool {
	pool := l.firstChoice(a)
	return req.DHCP && pool != nil && pool.DHCP != nil && a.Service.Annotations[marks.AnnotationKubeVIPHost] != ""
}
