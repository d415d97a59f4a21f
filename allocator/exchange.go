package allocator

import (
	"net/netip"
	"slices"

	"purelb/internal/model/marks"
)

// exchange breaks a cycle of Services that each ask for an address which the next one has. It returns the
// addresses that a must let go of first, or nil if a is in no such cycle, or the cycle could not be completed.
// No address is ever on two of them, so each is without one for a moment.
func (l *Ledger) exchange(a *Account) (release []netip.Addr) {
	wanted := map[netip.Addr]*Account{}
	for members, i := []*Account{a}, 0; i < len(members); i++ {
		member := members[i]
		req, ok := l.pendingMove(member)
		if !ok {
			return nil
		}
		for _, addr := range without(req.Addresses, member.ours) {
			_, err := l.grantRequested(member, req, addr)
			if err != nil && !asRefusal(err).taken && !awaitsSource(err) {
				return nil
			}
			if rival := wanted[addr]; rival != nil && l.cannotShare(member, rival, "", addr) != nil {
				return nil
			}
			wanted[addr] = member
			for _, holder := range l.holders[addr] {
				if l.cannotShare(member, holder, "", addr) == nil {
					continue
				}
				if theirs, _ := marks.ReadRequest(holder.Service); slices.Contains(theirs.Addresses, addr) || !wouldRelease(holder, theirs, addr) {
					return nil
				}
				if holder == a {
					release = append(release, addr)
				} else if !slices.Contains(members, holder) {
					members = append(members, holder)
				}
			}
		}
	}
	if len(release) > 0 {
		for addr, member := range wanted {
			l.promised[addr] = member
		}
	}
	return release
}

// pendingMove returns the request of a Service that has asked for other addresses and does not have them yet.
func (l *Ledger) pendingMove(a *Account) (marks.Request, bool) {
	req, err := marks.ReadRequest(a.Service)
	served := l.cfg.Claims(a.Service) && a.Service.DeletionTimestamp == nil
	return req, err == nil && served && len(req.Addresses) > 0 && l.mustMove(a, req, a.settledRequest(req), a.ours)
}

// wouldRelease reports whether a, once it has what it asks for, has no more use for addr.
func wouldRelease(a *Account, req marks.Request, addr netip.Addr) bool {
	return !needsBoth(a.Service) || slices.ContainsFunc(req.Addresses, func(other netip.Addr) bool { return other.Is4() == addr.Is4() })
}

// promisedTo returns the Service for which an exchange keeps addr, or nil. A promise lasts while that Service waits for it.
func (l *Ledger) promisedTo(addr netip.Addr) *Account {
	a := l.promised[addr]
	if a == nil {
		return nil
	}
	if req, ok := l.pendingMove(a); ok && l.accounts[a.Key] == a && slices.Contains(without(req.Addresses, a.ours), addr) {
		return a
	}
	delete(l.promised, addr)
	return nil
}
