package netbox

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"net/url"
)

// guardState says whether the server applies list filters to the URL of one
// record. That makes a write a compare-and-set, but is not a documented promise.
type guardState int

const (
	guardsUnknown guardState = iota
	guardsWork
	guardsIgnored
)

// take marks r as svc's and makes it active.
func (p *Pool) take(ctx context.Context, r record, svc Service) (record, error) {
	c := change{Status: statusActive, Description: p.newMarker(svc, originReserved)}
	if p.ours(r) {
		c.Description = p.newMarker(svc, r.marker().origin)
	} else if r.Description != "" {
		c.Comments = new(saveDescription(r.Comments, r.Description))
	}
	return p.write(ctx, r, &c)
}

// giveBack undoes take or create on r, which must be ours. If the site has
// since given r another status or an interface, it only loses the marker.
func (p *Pool) giveBack(ctx context.Context, r record) error {
	comments, description := restoreDescription(r.Comments)
	c := &change{Description: &description}
	if comments != r.Comments {
		c.Comments = &comments
	}
	if r.active() && r.AssignedID == 0 {
		c.Status = statusReserved
		if r.marker().origin == originCreated {
			c = nil
		}
	}
	_, err := p.write(ctx, r, c)
	return err
}

// write applies c to a record, or deletes it if c is nil, provided that it is
// still as it was read. Otherwise it returns errChanged.
func (p *Pool) write(ctx context.Context, was record, c *change) (record, error) {
	now, etag, err := p.reread(ctx, was)
	if err != nil {
		return record{}, err
	}
	if p.guards == guardsUnknown {
		if err := p.probeGuards(ctx, was, etag != ""); err != nil {
			return record{}, err
		}
	}
	req := call{method: http.MethodDelete, path: was.path(), query: guard(was), body: c, ifMatch: etag}
	var got record
	if c == nil {
		_, err = p.api.do(ctx, req, nil)
	} else {
		req.method = http.MethodPatch
		_, err = p.api.do(ctx, req, &got)
	}
	switch {
	case answered(err, http.StatusPreconditionFailed):
		return record{}, errChanged
	case answered(err, http.StatusNotFound):
		return record{}, p.explainNotFound(ctx, now)
	case err == nil && c != nil && !c.shownBy(got):
		return record{}, fail(Unreachable, "NetBox accepted a change to record %d but did not make it: check for a proxy that drops request bodies", was.ID)
	}
	return got, err
}

// guard returns the filters that match a record only in the state of r.
func guard(r record) url.Values {
	filter := url.Values{"status": {r.Status.Value}}
	if r.Tenant != nil {
		filter.Set("tenant", r.Tenant.Slug)
	}
	// NetBox ignores an empty filter.
	if r.Description == "" {
		filter.Set("description__empty", "true")
	} else {
		filter.Set("description", r.Description)
	}
	return filter
}

// reread fetches a record and its ETag, or returns errChanged if it differs
// from was in anything that our decisions rest on.
func (p *Pool) reread(ctx context.Context, was record) (record, string, error) {
	var now record
	etag, err := p.api.do(ctx, call{method: http.MethodGet, path: was.path()}, &now)
	switch {
	case answered(err, http.StatusNotFound):
		return now, "", errChanged
	case err != nil:
		return now, "", err
	case now.ID != was.ID:
		return now, "", fail(Unreachable, "the reply for record %d is not that record: check url", was.ID)
	case now.Address != was.Address || now.VRF.id() != was.VRF.id() || now.AssignedID != was.AssignedID ||
		now.Comments != was.Comments || guard(now).Encode() != guard(was).Encode():
		return now, "", errChanged
	}
	return now, etag, nil
}

// explainNotFound tells a lost race from a record that the token may view but
// not change. NetBox answers 404 to both.
func (p *Pool) explainNotFound(ctx context.Context, was record) error {
	now, _, err := p.reread(ctx, was)
	if err != nil {
		return err
	}
	if now.LastUpdated != was.LastUpdated {
		return errChanged
	}
	return fail(Rejected, "the token may view record %d (%s) but not change it: widen the constraints of its permission", was.ID, was.Address)
}

// probeGuards sends an empty change with a guard that cannot match, to a
// record that we are about to write anyway. A server with ETags needs no probe.
func (p *Pool) probeGuards(ctx context.Context, r record, hasETag bool) error {
	if hasETag {
		p.guards = guardsWork
		return nil
	}
	probe := call{method: http.MethodPatch, path: r.path(), query: url.Values{"description": {rand.Text()}}, body: &change{}}
	_, err := p.api.do(ctx, probe, &record{})
	switch {
	case err == nil:
		p.guards = guardsIgnored
	case answered(err, http.StatusNotFound):
		p.guards = guardsWork
	default:
		return err
	}
	return nil
}

// maxRounds limits how often one call starts again because a record changed under it.
const maxRounds = 100

// retryRaces repeats step, which reads and then writes, for as long as a record changes between the two.
func retryRaces(step func() (record, error)) (Record, error) {
	for range maxRounds {
		if r, err := step(); err == nil {
			return r.public(), nil
		} else if !errors.Is(err, errChanged) {
			return Record{}, err
		}
	}
	return Record{}, errChanged
}
