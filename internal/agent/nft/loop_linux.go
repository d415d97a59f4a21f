package nft

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/google/nftables"

	"purelb/internal/base"
	"purelb/internal/base/timers"
	"purelb/internal/base/wake"
)

// rereadOthers is the longest time between two readings of other programs' rules. Legacy iptables reports no changes.
const rereadOthers = 30 * time.Second

// Run keeps the tables in step until ctx ends. It notifies reported whenever the Report changes.
func (r *Rules) Run(ctx context.Context, reported wake.Signal) {
	var workers sync.WaitGroup
	defer workers.Wait()
	workers.Go(func() { r.followOthers(ctx) })
	if r.listener != nil {
		workers.Go(func() { r.kernel.followChanges(ctx, r.listener, r.noteChange) })
	}
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		var message received
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		case <-r.updates.Signal:
		case message = <-r.messages:
		}
		next, report := r.step(message)
		timer.Reset(time.Until(next))
		if !reflect.DeepEqual(report, r.Report()) {
			r.report.Store(&report)
			reported.Notify()
		}
	}
}

func (r *Rules) noteChange(c change) {
	for _, t := range r.tables() {
		if c == (change{}) || c.family == t.Family && c.table == t.Name {
			r.enqueue(t.changedByOthers)
		}
	}
	if c.concernsOtherRules() {
		r.othersChanged.Notify()
	}
}

// followOthers reads other programs' rules whenever they change. That can take long, so it has its own connection.
func (r *Rules) followOthers(ctx context.Context) {
	var k kernel
	defer k.close()
	for ctx.Err() == nil {
		start := time.Now()
		var others [len(families)]otherRules
		k.try(func(conn *nftables.Conn) {
			for i, f := range families {
				others[i] = readOtherRules(conn, f)
			}
		})
		r.enqueue(func(time.Time) { r.others, r.bypassesDue = &others, true })
		wake.Sleep(ctx, min(max(100*time.Millisecond, 50*time.Since(start)), rereadOthers))
		r.othersChanged.Wait(ctx, rereadOthers)
	}
}

// step does all that is due, and returns when to step again. message may be zero.
func (r *Rules) step(message received) (time.Time, Report) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	next := now.Add(time.Minute)
	r.runQueue(now)
	r.filter.sync(&r.kernel, now)
	for _, each := range r.withheld {
		next = timers.Earliest(next, each.renew(now))
		each.sync(&r.kernel, now)
	}
	r.replies.sync(&r.kernel, now)
	r.arp.sync(&r.kernel, now)
	if message.to != nil && message.to.byLink[message.link] != nil {
		message.to.byLink[message.link].Receive(now, message.Message)
	}
	if r.peersKnown && r.others != nil {
		for i, each := range r.rings {
			each.listen(&r.readers, r.messages)
			next = timers.Earliest(next, each.step(&r.kernel, now, r.whyNotKeep == "", r.others[i]))
		}
	}
	if r.filter.portsKnown() && r.others != nil {
		for i, bypass := range r.bypasses {
			if r.bypassesDue {
				bypass.update(r.services, r.others[i])
			}
			bypass.sync(&r.kernel, now)
		}
		r.bypassesDue = false
	}
	for _, t := range r.tables() {
		next = timers.Earliest(next, t.nextRepair())
	}
	return next, r.makeReport(now)
}

func (r *Rules) makeReport(now time.Time) Report {
	v4, v6 := r.rings[0], r.rings[1]
	report := Report{
		NotKept:     cmp.Or(v4.problem(r.whyNotKeep), v6.problem(r.whyNotKeep)),
		NotWithheld: cmp.Or(r.withheld[0].problem(), r.withheld[1].problem()),
		InRing:      len(v4.written)+len(v6.written) > 0,
		KeptOn:      keptOn(r.rings[:]),
		NeedsWatch:  len(v4.chains)+len(v6.chains) > 0,
		AwaitsProxy: v4.noProxy || v6.noProxy,
		Joined:      r.filter.portsKnown() && r.peersKnown && r.others != nil && !v4.joining(now) && !v6.joining(now),
	}
	if r.options.ProtectHostPorts && r.filter.err != nil {
		report.Unfiltered = r.filter.err.Error()
	}
	if r.replies.err != nil {
		report.Unmarked = r.replies.err.Error()
	}
	if report.NotKept == "" && r.arp.err != nil {
		report.NotKept = "on a link without an address, the kernel refuses a rule for ARP, which needs CONFIG_NF_TABLES_ARP: " + r.arp.err.Error()
	}
	shadowed := slices.Concat(r.bypasses[0].shadowed(), r.bypasses[1].shadowed())
	base.Sort(shadowed, func(a, b Port) int {
		return cmp.Or(cmp.Compare(a.Number, b.Number), cmp.Compare(a.Protocol, b.Protocol))
	})
	report.Shadowed = slices.Compact(shadowed)
	return report
}
