package netbox

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"net/url"
)

// Release gives back this cluster's record of addr, unless inUse is true of it.
// A record that was reserved becomes so again, and one that we created is deleted.
func (p *Pool) Release(ctx context.Context, addr netip.Addr, inUse func(Record) bool) error {
	return p.releaseAll(ctx, inUse, func() ([]record, error) { return p.recordsAt(ctx, addr) })
}

// ReleaseService is Release for every record that names a Service. It finds
// those whose claim was cut short before anyone learnt the address.
func (p *Pool) ReleaseService(ctx context.Context, uid string, inUse func(Record) bool) error {
	if uid == "" {
		return errors.New("a release needs a Service UID")
	}
	return p.releaseAll(ctx, inUse, func() ([]record, error) { return p.marked(ctx, url.Values{}, uid) })
}

func (p *Pool) releaseAll(ctx context.Context, inUse func(Record) bool, find func() ([]record, error)) error {
	_, err := retryRaces(func() (record, error) {
		records, err := find()
		for _, r := range records {
			if err == nil && p.ours(r) && !inUse(r.public()) {
				err = p.giveBack(ctx, r)
			}
		}
		return record{}, err
	})
	return err
}

// SweepResult is what a Sweep found.
type SweepResult struct {
	// Held are the active records that are in use.
	Held []Record
	// Freed are the records that this sweep gave back.
	Freed []Record
	// Suspects counts the unused records that the next sweep may free.
	Suspects int
}

// Sweep gives back this cluster's records that were not in use, under the same
// marker, in this sweep and the one before. inUse must know every Service. The
// result is nil only if the records could not be listed.
func (p *Pool) Sweep(ctx context.Context, inUse func(Record) bool) (*SweepResult, error) {
	records, err := p.marked(ctx, url.Values{}, "")
	if err != nil {
		return nil, err
	}
	var result SweepResult
	var failure error
	suspects := map[int64]string{}
	for _, r := range records {
		if inUse(r.public()) {
			if r.active() {
				result.Held = append(result.Held, r.public())
			}
			continue
		}
		// One record that NetBox will not let go must not keep the others, but
		// an outage is not worth waiting out once for each.
		if p.suspects[r.ID] == r.Description && (err == nil || ReasonOf(err) == Rejected) {
			err = p.giveBack(ctx, r)
			if err == nil {
				result.Freed = append(result.Freed, r.public())
				continue
			}
			if !errors.Is(err, errChanged) {
				failure = cmp.Or(failure, err)
			}
		}
		suspects[r.ID] = r.Description
	}
	p.suspects, result.Suspects = suspects, len(suspects)
	return &result, failure
}
