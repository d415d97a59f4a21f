package netboxsim

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// filters are the ones that the simulator knows. As in NetBox, any other is ignored.
var filters = map[string]func(r *Record, value string) bool{
	"tenant":  func(r *Record, v string) bool { return cmp.Or(r.Tenant, "null") == v },
	"status":  func(r *Record, v string) bool { return r.Status == v },
	"family":  func(r *Record, v string) bool { return strconv.Itoa(r.family()) == v },
	"address": func(r *Record, v string) bool { return r.Address.Addr().String() == v || r.Address.String() == v },

	"description":        func(r *Record, v string) bool { return r.Description == v },
	"description__empty": func(r *Record, v string) bool { return (r.Description == "") == (v == "true") },
	"description__isw": func(r *Record, v string) bool {
		return strings.HasPrefix(strings.ToLower(r.Description), strings.ToLower(v))
	},
}

// filter returns the test that a query asks for, or nil and a refusal.
func (s *Server) filter(query url.Values) (func(*Record) bool, reply) {
	var tests []func(*Record) bool
	for name, values := range query {
		values = slices.DeleteFunc(slices.Clone(values), func(v string) bool { return v == "" })
		for _, v := range values {
			if name == "tenant" && v != "null" && s.tenantBySlug(v) == nil || name == "status" && !slices.Contains(statuses, v) {
				return nil, invalid(name, "Select a valid choice. "+v+" is not one of the available choices.")
			}
		}
		if test := filters[name]; test != nil && len(values) > 0 {
			tests = append(tests, func(r *Record) bool {
				return slices.ContainsFunc(values, func(v string) bool { return test(r, v) })
			})
		}
	}
	return func(r *Record) bool {
		return !slices.ContainsFunc(tests, func(test func(*Record) bool) bool { return !test(r) })
	}, reply{}
}

func (s *Server) listRecords(req Request, host string) reply {
	match, refusal := s.filter(req.Query)
	if match == nil {
		return refusal
	}
	var found []*Record
	for _, r := range s.records {
		if s.settings.IgnoreFilters || match(r) {
			found = append(found, r)
		}
	}
	return s.page(req, host, len(found), func(i int) any { return s.render(found[i], req.Query.Get("fields")) })
}

func (s *Server) limit(query url.Values) int {
	most := cmp.Or(s.settings.MaxPageSize, 1000)
	limit, err := strconv.Atoi(query.Get("limit"))
	if err != nil || limit < 0 {
		limit = 50
	}
	return min(cmp.Or(limit, most), most)
}

// page returns the requested part of count items.
func (s *Server) page(req Request, host string, count int, item func(int) any) reply {
	offset, _ := strconv.Atoi(req.Query.Get("offset"))
	offset = max(offset, 0)
	end := offset + s.limit(req.Query)
	body := struct {
		Count   int     `json:"count"`
		Next    *string `json:"next"`
		Results []any   `json:"results"`
	}{Count: count, Results: []any{}}
	for i := offset; i < min(end, count); i++ {
		body.Results = append(body.Results, item(i))
	}
	if end < count {
		query := maps.Clone(req.Query)
		query.Set("offset", strconv.Itoa(end))
		body.Next = new(cmp.Or(s.settings.NextHost, host) + s.settings.BasePath + "/api/" + req.Path + "?" + query.Encode())
	}
	return reply{status: http.StatusOK, body: body}
}
