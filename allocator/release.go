package allocator

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/model/marks"
)

// releaseLimit is how long a Source may hold up a deletion: time for two requests to time out.
const releaseLimit = 20 * time.Second

// release is the state of a Service that has our finalizer and needs no address any more.
type release struct {
	since time.Time
	// owed has the pools whose Sources have yet to take the Service's addresses back.
	owed map[string]bool
	// lost names a pool that is gone, and so has no Source to take them.
	lost string
}

func (r *release) overdue(now time.Time) bool { return now.Sub(r.since) >= releaseLimit }

func (a *Account) hasFinalizer() bool {
	return slices.Contains(a.Service.Finalizers, marks.SourceFinalizer)
}

// Releasing returns the Services that wait for a pool's Source to take back all that it has given them.
// The Source must leave alone any address that is InUse.
func (l *Ledger) Releasing(pool string) []*Account {
	return slices.DeleteFunc(slices.Collect(maps.Keys(l.withSourceWork)), func(a *Account) bool { return a.release == nil || !a.release.owed[pool] })
}

// Withdrawn reports whether a's addresses are off the Service, so that its Sources may begin to take them back.
func (l *Ledger) Withdrawn(a *Account) bool { return len(a.ours) == 0 || !l.cfg.Claims(a.Service) }

// Released records that a pool's Source has nothing left of a's.
func (l *Ledger) Released(a *Account, pool string) {
	if a.release != nil {
		delete(a.release.owed, pool)
	}
}

// Overdue returns the Services that have waited long enough for a Source, and need another decision.
func (l *Ledger) Overdue(now time.Time) []*Account {
	return slices.DeleteFunc(slices.Collect(maps.Keys(l.withSourceWork)), func(a *Account) bool { return a.release == nil || !a.release.overdue(now) })
}

// releaseToSources first takes the addresses off the Service, so that nobody announces one that its Source may hand
// out again. It removes the finalizer once the Sources have the addresses back, or have had their time.
func (l *Ledger) releaseToSources(now time.Time, a *Account, d *Decision) {
	if a.release == nil {
		l.track(a)
		a.release = l.newRelease(now, a)
		l.keepClaims(now, a, func(*Claim) bool { return false })
	}
	switch overdue := a.release.overdue(now); {
	case !l.Withdrawn(a) && !overdue:
		d.annotate(marks.AnnotationAllocation, marks.Allocation{}.String())
		d.setAddresses(nil)
		d.Removed = a.ours
		return
	case len(a.release.owed) > 0 && !overdue:
		return
	case len(a.release.owed) > 0:
		d.warn(reasonReleaseFailed, "the IPAM of pool %q has not taken the Service's addresses back within %v: the controller keeps trying, and the pool's condition says what is wrong",
			slices.Min(slices.Collect(maps.Keys(a.release.owed))), releaseLimit)
	case a.release.lost != "":
		d.warn(reasonReleaseFailed, "pool %q is gone, so the Service's records stay in its IPAM: they are freed once a ServiceGroup names that IPAM again", a.release.lost)
	}
	if a.Service.Spec.Type != corev1.ServiceTypeLoadBalancer {
		d.removeAllMarks()
	}
	d.setFinalizer(marks.SourceFinalizer, false)
}

// newRelease finds the pools from which a may have addresses. Asking every Source instead would let a
// dead one hold up the Services of the others. Each Source looks for unused addresses anyway.
func (l *Ledger) newRelease(now time.Time, a *Account) *release {
	r := &release{since: now, owed: map[string]bool{}}
	names := strings.Fields(strings.ReplaceAll(a.Service.Annotations[marks.AnnotationAllocatedFrom], ",", " "))
	for _, c := range a.claims {
		names = append(names, c.Pool.Name)
	}
	// An earlier leader may have claimed an address and stopped before it wrote the Service.
	if pool := l.firstChoice(a); pool != nil {
		names = append(names, pool.Name)
	}
	for _, name := range names {
		if l.sources[name] != nil {
			r.owed[name] = true
		} else if l.cfg.Pool(name) == nil {
			r.lost = name
		}
	}
	return r
}
