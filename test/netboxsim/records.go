package netboxsim

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// Record is an IP address object.
type Record struct {
	ID      int64
	Address netip.Prefix
	Status  string
	// Tenant is a slug, and VRF an ID or 0 for the global table.
	Tenant      string
	VRF         int64
	Description string
	Comments    string
	// Assigned ties the record to an interface.
	Assigned bool
	// ViewOnly puts the record outside the token's permission to write.
	ViewOnly bool
	// Writes counts the API's writes to the record, even those that changed no field.
	Writes  int
	updated time.Time
}

// Put adds r, or replaces the record with its ID, as an edit in the web
// interface would. It creates the tenant if needed, and returns the ID.
func (s *Server) Put(r Record) int64 {
	s.AddTenant(r.Tenant)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.store(&r)
	return r.ID
}

// Remove deletes a record, as the web interface would.
func (s *Server) Remove(id int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.remove(id)
}

// Records returns the records that match, in address order. Nil matches all.
func (s *Server) Records(match func(Record) bool) []Record {
	s.mu.Lock()
	defer s.mu.Unlock()
	var found []Record
	for _, r := range s.records {
		if match == nil || match(*r) {
			found = append(found, *r)
		}
	}
	return found
}

func (s *Server) remove(id int64) {
	s.records = slices.DeleteFunc(s.records, func(r *Record) bool { return r.ID == id })
}

func (s *Server) store(r *Record) {
	if r.ID == 0 {
		r.ID = s.newID()
	} else {
		s.remove(r.ID)
	}
	// A counter stands in for the clock, so that no two writes share a time.
	r.updated = time.Date(2026, time.March, 1, 9, 0, 0, 0, time.UTC).Add(time.Duration(s.newID()) * time.Microsecond)
	at, _ := slices.BinarySearchFunc(s.records, r, func(a, b *Record) int {
		return cmp.Or(a.Address.Addr().Compare(b.Address.Addr()), cmp.Compare(a.ID, b.ID))
	})
	s.records = slices.Insert(s.records, at, r)
}

func (r *Record) etag() string {
	return `W/"` + r.updated.Format("2006-01-02T15:04:05.000000-07:00") + `"`
}

func (r *Record) family() int {
	if r.Address.Addr().Is4() {
		return 4
	}
	return 6
}

// render returns a map because the fields parameter can drop any key.
func (s *Server) render(r *Record, fields string) map[string]any {
	object := map[string]any{
		"id": r.ID, "display": r.Address, "address": r.Address,
		"family": map[string]any{"value": r.family(), "label": fmt.Sprintf("IPv%d", r.family())},
		"vrf":    s.vrfByID(r.VRF), "tenant": s.tenantBySlug(r.Tenant),
		"status": map[string]string{"value": r.Status, "label": strings.ToUpper(r.Status)},
		"role":   nil, "assigned_object_type": nil, "assigned_object_id": nil,
		"dns_name": "", "description": r.Description, "comments": r.Comments, "tags": []string{},
		"last_updated": r.updated.Format("2006-01-02T15:04:05.000000Z"),
	}
	if r.Assigned {
		object["assigned_object_type"], object["assigned_object_id"] = "dcim.interface", 1
	}
	if fields != "" && s.settings.Version >= V40 {
		wanted := strings.Split(fields, ",")
		for key := range object {
			if !slices.Contains(wanted, key) {
				delete(object, key)
			}
		}
	}
	return object
}

// serveRecord handles the URL of one record.
func (s *Server) serveRecord(req Request, id string) reply {
	match, refusal := s.filter(req.Query)
	if s.settings.IgnoreGuards {
		match = func(*Record) bool { return true }
	} else if match == nil {
		return refusal
	}
	n, _ := strconv.ParseInt(id, 10, 64)
	at := slices.IndexFunc(s.records, func(r *Record) bool { return r.ID == n && match(r) })
	if at < 0 {
		return s.notFound()
	}
	r := *s.records[at]
	want := req.Header.Get("If-Match")
	switch {
	case req.Method == http.MethodGet:
		return reply{status: http.StatusOK, body: s.render(&r, req.Query.Get("fields")), etag: r.etag()}
	case r.ViewOnly:
		return s.notFound()
	case s.settings.Version >= V46 && want != "" && want != "*" && want != r.etag():
		return detail(http.StatusPreconditionFailed, "Precondition failed.")
	case req.Method == http.MethodDelete:
		s.remove(r.ID)
		return reply{status: http.StatusNoContent}
	}
	return s.save(&r, req, http.StatusOK)
}

// save applies a request's body to r, and stores r if the result is valid.
func (s *Server) save(r *Record, req Request, status int) reply {
	body := struct {
		Address     *netip.Prefix   `json:"address"`
		Status      *string         `json:"status"`
		VRF         *int64          `json:"vrf"`
		Description *string         `json:"description"`
		Comments    *string         `json:"comments"`
		Tenant      json.RawMessage `json:"tenant"`
	}{Address: &r.Address, Status: &r.Status, VRF: &r.VRF, Description: &r.Description, Comments: &r.Comments}
	if len(req.Body) > 0 && json.Unmarshal(req.Body, &body) != nil {
		return detail(http.StatusBadRequest, "JSON parse error")
	}
	if body.Tenant != nil {
		var ref tenant
		_ = json.Unmarshal(body.Tenant, &ref) // Any other form finds no tenant below.
		if s.tenantBySlug(ref.Slug) == nil {
			return invalid("tenant", "Related object not found using the provided attributes.")
		}
		r.Tenant = ref.Slug
	}
	r.Description, r.Comments = strings.TrimSpace(r.Description), strings.TrimSpace(r.Comments)
	switch {
	case !r.Address.IsValid():
		return invalid("address", "This field is required.")
	case !slices.Contains(statuses, r.Status):
		return invalid("status", r.Status+" is not a valid choice.")
	case utf8.RuneCountInString(r.Description) > 200:
		return invalid("description", "Ensure this field has no more than 200 characters.")
	case !s.settings.AllowDuplicates && s.hasRecord(r.Address.Addr(), r.VRF, r.ID):
		return invalid("address", "Duplicate IP address found in global table: "+r.Address.String())
	}
	r.Writes++
	s.store(r)
	return reply{status: status, body: s.render(r, ""), etag: r.etag()}
}

var statuses = []string{"active", "reserved", "deprecated", "dhcp", "slaac"}

func (s *Server) hasRecord(addr netip.Addr, vrf, except int64) bool {
	at, _ := slices.BinarySearchFunc(s.records, addr, func(r *Record, a netip.Addr) int { return r.Address.Addr().Compare(a) })
	for ; at < len(s.records) && s.records[at].Address.Addr() == addr; at++ {
		if r := s.records[at]; r.VRF == vrf && r.ID != except {
			return true
		}
	}
	return false
}
