package nft

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/nftables"
)

const (
	// These bound the time between two repairs of a table, in case something keeps changing it.
	repairGap, maxRepairGap = time.Second, 5 * time.Second
	// The time between two attempts to make a table that the kernel refuses doubles up to maxRetryGap.
	maxRetryGap = 5 * time.Minute
)

// chain is a chain with its rules. Without a hook, only other chains lead to it.
type chain struct {
	name     string
	kind     nftables.ChainType
	hook     *nftables.ChainHook
	priority nftables.ChainPriority
	rules    []rule
}

// table makes one of the kernel's tables match what is wanted.
//
// Usually it writes only what has changed. It repairs the table, which means reading and comparing all of it, at
// the start, after an error, and when another program has changed it.
type table struct {
	*nftables.Table
	// sets are written in this order.
	sets []*set
	// chains is empty if the table should not exist. Until decided is set, the kernel's table is left as it is.
	chains          []chain
	decided         bool
	chainsUnwritten bool

	needsRepair bool
	repairAt    time.Time
	// err is why the last repair failed.
	err      error
	retryGap time.Duration
}

func newTable(family nftables.TableFamily, name string) *table {
	return &table{Table: &nftables.Table{Family: family, Name: name}, needsRepair: true}
}

func (t *table) addSet(kernel nftables.Set) *set {
	// Rules name our sets. Without an ID the library would draw one from a global that has no lock.
	kernel.Table, kernel.ID = t.Table, 1
	s := &set{Set: &kernel, wanted: map[string]*element{}, unwritten: map[string]*element{}, adopted: map[string]bool{}}
	t.sets = append(t.sets, s)
	return s
}

// adopt takes over what the last process left in the sets.
func (t *table) adopt(conn *nftables.Conn, now time.Time) {
	for _, s := range t.sets {
		s.adopt(conn, now)
	}
}

// setChains replaces the table's rules. Without chains the table is deleted.
func (t *table) setChains(chains ...chain) {
	if len(chains) != len(t.chains) {
		t.needsRepair, t.repairAt = true, time.Time{}
	}
	t.chains, t.decided, t.chainsUnwritten = chains, true, true
}

// changedByOthers asks for a repair. The change may also have removed what made the last one fail.
func (t *table) changedByOthers(now time.Time) {
	t.needsRepair = true
	if t.err != nil && t.repairAt.After(now.Add(maxRepairGap)) {
		t.repairAt = now.Add(maxRepairGap)
	}
}

// nextRepair returns when sync has a repair to do, or the zero time.
func (t *table) nextRepair() time.Time {
	if t.decided && t.needsRepair {
		return t.repairAt
	}
	return time.Time{}
}

// sync writes what has changed, and repairs the table if that is needed and due.
func (t *table) sync(k *kernel, now time.Time) {
	if !t.decided {
		return
	}
	if t.writeChanges(k, now) != nil {
		// Most likely another program has changed the table. Any other cause fails the repair too.
		t.needsRepair = true
	}
	if !t.needsRepair || now.Before(t.repairAt) {
		return
	}
	start := time.Now()
	repair := func(conn *nftables.Conn) error { return t.repair(k, conn, now) }
	t.err = k.do(repair)
	if t.err != nil && len(t.chains) > 0 {
		_ = k.do(t.delete) // A chain or set of another kind may have one of our names.
		t.err = k.do(repair)
		if t.err != nil {
			_ = k.do(t.delete) // The kernel lacks something, so the half-made table goes too.
		}
	}
	t.needsRepair = t.err != nil
	if t.err != nil {
		t.retryGap = min(max(2*t.retryGap, repairGap), maxRetryGap)
		t.repairAt = now.Add(t.retryGap)
	} else {
		// Repairs of a huge table get a twentieth of the time.
		t.retryGap, t.repairAt = 0, now.Add(min(max(repairGap, 20*time.Since(start)), maxRepairGap))
	}
}

// syncNow is sync without the gap between two repairs, unless the last one failed.
func (t *table) syncNow(k *kernel, now time.Time) {
	if t.err == nil && t.repairAt.After(now) {
		t.repairAt = now
	}
	t.sync(k, now)
}

func (t *table) writeChanges(k *kernel, now time.Time) error {
	if len(t.chains) == 0 || t.repairAt.IsZero() || t.err != nil {
		for _, s := range t.sets {
			s.forgetChanges() // The repair that makes the table compares everything.
		}
		return nil
	}
	return k.do(func(conn *nftables.Conn) error {
		for _, s := range t.sets {
			if err := s.write(conn, now); err != nil {
				return err
			}
		}
		if !t.chainsUnwritten {
			return nil
		}
		return t.writeRules(k)
	})
}

func (t *table) writeRules(k *kernel) error {
	t.chainsUnwritten = false
	if err := k.replaceRules(t.Table, t.chains); err != nil {
		return fmt.Errorf("adding rules to the table %s: %w", t.Name, firstCause(err))
	}
	return nil
}

// repair fills the sets first, so that the rules never act on sets that are half full.
func (t *table) repair(k *kernel, conn *nftables.Conn, now time.Time) error {
	if len(t.chains) == 0 {
		return t.delete(conn)
	}
	// A kernel without nftables refuses this plain request at once. It would leave a transaction unanswered.
	if _, err := conn.ListTablesOfFamily(t.Family); err != nil {
		return fmt.Errorf("listing the tables: %w", firstCause(err))
	}
	conn.AddTable(t.Table)
	for _, c := range t.chains {
		made := &nftables.Chain{Table: t.Table, Name: c.name}
		if c.hook != nil {
			made.Type, made.Hooknum, made.Priority, made.Policy = c.kind, c.hook, &c.priority, new(nftables.ChainPolicyAccept)
		}
		conn.AddChain(made)
	}
	var err error
	for _, s := range t.sets {
		err = errors.Join(err, conn.AddSet(s.Set, nil))
	}
	err = errors.Join(err, conn.Flush())
	if err != nil {
		return fmt.Errorf("making the table %s: %w", t.Name, firstCause(err))
	}
	for _, s := range t.sets {
		if err := s.compare(conn); err != nil {
			return err
		}
		if err := s.write(conn, now); err != nil {
			return err
		}
	}
	if err := t.writeRules(k); err != nil {
		return err
	}
	return t.deleteSurplus(conn)
}

// deleteSurplus deletes the chains and sets that are not ours. They have no rules any more.
func (t *table) deleteSurplus(conn *nftables.Conn) error {
	chains, chainsErr := conn.ListChainsOfTableFamily(t.Family)
	sets, setsErr := conn.GetSets(t.Table)
	if err := errors.Join(chainsErr, setsErr); err != nil {
		return fmt.Errorf("reading the table %s: %w", t.Name, err)
	}
	for _, present := range sets {
		if !slices.ContainsFunc(t.sets, func(s *set) bool { return s.Name == present.Name }) {
			conn.DelSet(present)
		}
	}
	for _, present := range chains {
		if present.Table.Name == t.Name && !slices.ContainsFunc(t.chains, func(c chain) bool { return c.name == present.Name }) {
			conn.DelChain(present)
		}
	}
	return conn.Flush()
}

// exists is false too where the kernel has no nftables.
func (t *table) exists(conn *nftables.Conn) bool {
	_, err := conn.ListTableOfFamily(t.Name, t.Family)
	return err == nil
}

func (t *table) delete(conn *nftables.Conn) error {
	if !t.exists(conn) {
		return nil
	}
	conn.DelTable(t.Table)
	if err := conn.Flush(); err != nil {
		return fmt.Errorf("deleting the table %s: %w", t.Name, err)
	}
	return nil
}
