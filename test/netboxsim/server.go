// Package netboxsim simulates the part of NetBox's REST API that deals with IP
// addresses, from release 3.7 to 4.6, and the ways in which it can fail. It is
// for tests only, and is never linked into the binary.
package netboxsim

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
)

// Version is a NetBox release: 3.7 is 307.
type Version int

// The releases at which the behaviour that matters here changed.
const (
	V37 Version = 307
	V40 Version = 400 // The fields parameter.
	V43 Version = 403 // A prefix offers the addresses of its IP ranges.
	V45 Version = 405 // Bearer tokens.
	V46 Version = 406 // ETags.
)

func (v Version) String() string { return fmt.Sprintf("%d.%d", v/100, v%100) }

// Token and TokenV2 are accepted by a new Server, the second only from 4.5.
const (
	Token   = "0123456789abcdef0123456789abcdef01234567"
	TokenV2 = "nbt_simulatedkey.76543210fedcba9876543210fedcba9876543210"
)

// Settings are the site's configuration and lasting faults.
type Settings struct {
	Version Version
	// BasePath is the site prefix, such as "/netbox".
	BasePath string
	Tokens   []string
	// ReadOnly refuses every write.
	ReadOnly bool
	// HideRanges stands for a token without the permission to view IP ranges.
	HideRanges bool
	// MaxPageSize caps a page. Zero means 1000.
	MaxPageSize int
	// NextHost, if set, is the scheme and host of the "next" links.
	NextHost string
	// IgnoreGuards applies no filter to the URL of one record.
	IgnoreGuards bool
	// IgnoreFilters returns every list unfiltered.
	IgnoreFilters bool
	// AllowDuplicates turns off the uniqueness check.
	AllowDuplicates bool
}

// Request is what an interceptor sees. Path is relative to the API's root.
type Request struct {
	Method string
	Path   string
	Query  url.Values
	Header http.Header
	Body   []byte
}

// Changes reports whether the request asks for a change.
func (r Request) Changes() bool { return r.Method != http.MethodGet && string(r.Body) != "{}" }

// Fault says what goes wrong with one request. The zero value is nothing.
type Fault struct {
	// Before runs first. Blocking in it delays the request, which is still
	// carried out if the client has given up.
	Before func()
	// Instead answers in NetBox's place, as a proxy would.
	Instead http.Handler
	// LoseBody empties the body, as NetBox does with a chunked one.
	LoseBody bool
	// After runs between the commit and the reply.
	After func()
	// DropReply closes the connection after the commit.
	DropReply bool
}

// HangUp closes the connection without an answer.
var HangUp http.Handler = http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })

// HTML answers with a web page.
func HTML(status int) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/html")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, "<!DOCTYPE html><html><body>Please sign in</body></html>")
	})
}

// Server is a simulated NetBox. One mutex stands for NetBox's write lock.
type Server struct {
	mu        sync.Mutex
	settings  Settings
	intercept func(Request) Fault
	requests  int

	lastID   int64
	tenants  []tenant
	vrfs     []vrf
	prefixes []prefix
	ranges   []ipRange
	records  []*Record // In NetBox's default order.
}

// New returns an empty NetBox of that version.
func New(version Version) *Server {
	return &Server{settings: Settings{Version: version, Tokens: []string{Token, TokenV2}}}
}

// Configure changes the settings.
func (s *Server) Configure(edit func(*Settings)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit(&s.settings)
}

// Intercept has f choose the fault of each later request. Nil ends that.
func (s *Server) Intercept(f func(Request) Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.intercept = f
}

// Requests returns how many requests have arrived.
func (s *Server) Requests() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.requests
}

type reply struct {
	status int
	body   any
	etag   string
}

func detail(status int, text string) reply {
	return reply{status: status, body: map[string]string{"detail": text}}
}

func invalid(field, text string) reply {
	return reply{status: http.StatusBadRequest, body: map[string][]string{field: {text}}}
}

func (s *Server) ServeHTTP(w http.ResponseWriter, hr *http.Request) {
	s.mu.Lock()
	s.requests++
	settings, intercept := s.settings, s.intercept
	s.mu.Unlock()

	path, isAPI := strings.CutPrefix(hr.URL.Path, settings.BasePath+"/api/")
	body, err := io.ReadAll(hr.Body)
	if err != nil {
		return
	}
	r := Request{Method: hr.Method, Path: path, Query: hr.URL.Query(), Header: hr.Header, Body: body}
	var fault Fault
	if intercept != nil {
		fault = intercept(r)
	}
	if fault.Before != nil {
		fault.Before()
	}
	if fault.LoseBody || hr.ContentLength < 0 {
		r.Body = nil
	}
	switch {
	case fault.Instead != nil:
		fault.Instead.ServeHTTP(w, hr)
	case !isAPI:
		HTML(http.StatusNotFound).ServeHTTP(w, hr)
	case !strings.HasSuffix(path, "/"):
		http.Redirect(w, hr, settings.BasePath+"/api/", http.StatusMovedPermanently)
	default:
		answer := s.serve(r, "http://"+hr.Host)
		if fault.After != nil {
			fault.After()
		}
		if fault.DropReply {
			HangUp.ServeHTTP(w, hr)
		}
		answer.send(w, settings.Version)
	}
}

func (a reply) send(w http.ResponseWriter, version Version) {
	w.Header().Set("API-Version", version.String())
	w.Header().Set("Content-Type", "application/json")
	if a.etag != "" && version >= V46 {
		w.Header().Set("ETag", a.etag)
	}
	w.WriteHeader(a.status)
	if a.body != nil {
		_ = json.NewEncoder(w).Encode(a.body)
	}
}

func (s *Server) serve(r Request, host string) reply {
	s.mu.Lock()
	defer s.mu.Unlock()
	if refusal, ok := s.authorize(r); !ok {
		return refusal
	}
	// Paths are app/kind/[id/[action/]].
	parts := append(strings.Split(r.Path, "/"), "", "", "")
	kind, id, action := parts[0]+"/"+parts[1], parts[2], parts[3]
	switch {
	case kind == "ipam/ip-addresses" && id != "":
		return s.serveRecord(r, id)
	case kind == "ipam/ip-addresses" && r.Method == http.MethodGet:
		return s.listRecords(r, host)
	case kind == "ipam/ip-addresses" && r.Method == http.MethodPost:
		return s.save(&Record{Status: "active"}, r, http.StatusCreated)
	case kind == "ipam/prefixes" && action == "available-ips":
		return s.serveAvailable(r, id)
	case kind == "ipam/ip-ranges" && r.Method == http.MethodGet:
		return s.listRanges(r, host)
	case kind == "ipam/prefixes" && id == "" && r.Method == http.MethodGet:
		return s.listPrefixes(r, host)
	}
	return s.serveSetup(r, kind, id)
}

func (s *Server) authorize(r Request) (reply, bool) {
	word, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	modern := s.settings.Version >= V45
	switch {
	case !strings.EqualFold(word, "Token") && (!modern || !strings.EqualFold(word, "Bearer")):
		return detail(http.StatusForbidden, "Authentication credentials were not provided."), false
	case !slices.Contains(s.settings.Tokens, token) || strings.HasPrefix(token, "nbt_") && !modern:
		return detail(http.StatusForbidden, "Invalid token"), false
	case s.settings.ReadOnly && r.Method != http.MethodGet:
		return detail(http.StatusForbidden, "You do not have permission to perform this action."), false
	}
	return reply{}, true
}

func (s *Server) notFound() reply {
	if s.settings.Version < V40 {
		return detail(http.StatusNotFound, "Not found.")
	}
	return detail(http.StatusNotFound, "No IPAddress matches the given query.")
}

func (s *Server) newID() int64 {
	s.lastID++
	return s.lastID
}
