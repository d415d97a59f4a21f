package nft

import "time"

// reconcileGap bounds the work of reading the whole table, while errors last or something keeps changing it.
const reconcileGap = 5 * time.Second

// keeper decides between writing a policy's changes and comparing all of it with the table.
type keeper struct {
	// wake is called when the table needs comparing.
	wake func()
	// kernel is nil at the start and after an error, when the table's contents are unknown.
	kernel *kernel
	// notBefore is the earliest time of the next comparison.
	notBefore time.Time
}

func (k *keeper) inDoubt() bool { return k.kernel == nil || k.kernel.disturbed.Load() }

// apply brings the table in step with p, unless that takes a comparison and the last was too recent.
func (k *keeper) apply(now time.Time, p *policy) (err error) {
	changes := p.changes(now)
	if k.kernel != nil && k.kernel.write(changes) != nil {
		// Most likely the table was edited. Any other cause fails the comparison too, and is reported then.
		k.close()
	}
	if !k.inDoubt() || now.Before(k.notBefore) {
		return nil
	}
	k.close()
	k.notBefore = now.Add(reconcileGap)
	if k.kernel, err = openKernel(k.wake); err == nil {
		err = k.kernel.reconcile(p.all())
	}
	if err != nil {
		k.close()
	}
	return err
}

// patience is how long apply need not be called again, unless something changes.
func (k *keeper) patience(now time.Time) time.Duration {
	if k.inDoubt() {
		return k.notBefore.Sub(now)
	}
	return tick
}

func (k *keeper) close() {
	if k.kernel != nil {
		k.kernel.close()
		k.kernel = nil
	}
}
