package netbox

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"sync/atomic"
	"testing"

	"purelb/test/netboxsim"
)

var (
	web  = Service{UID: "uid-web", Namespace: "shop", Name: "web"}
	mail = Service{UID: "uid-mail", Namespace: "shop", Name: "mail"}

	addr = netip.MustParseAddr
)

func numbered(i int) Service {
	return Service{UID: fmt.Sprint("uid-", i), Namespace: "shop", Name: fmt.Sprint("s", i)}
}

func unused(Record) bool { return false }

func except(addrs ...string) func(netip.Addr) bool {
	return func(a netip.Addr) bool { return !slices.Contains(addrs, a.String()) }
}

func fixed(token string) func(context.Context) (string, error) {
	return func(context.Context) (string, error) { return token, nil }
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func mustPool(t *testing.T, cfg Config) *Pool {
	t.Helper()
	p, err := NewPool(cfg)
	must(t, err)
	t.Cleanup(p.Close)
	return p
}

func mustClaim(t *testing.T, p *Pool, req Request, want string) Record {
	t.Helper()
	r, err := p.Claim(t.Context(), req)
	if err != nil || r.Address.String() != want {
		t.Fatalf("%s got %s, error %v; want %s", req.Service.Name, r.Address, err, want)
	}
	return r
}

func wantReason(t *testing.T, err error, want Reason) {
	t.Helper()
	if got := ReasonOf(err); got != want {
		t.Errorf("got reason %q (%v), want %s", got, err, want)
	}
}

// sim is a simulated NetBox on loopback, with the tenant "shop".
type sim struct {
	*netboxsim.Server
	t   *testing.T
	url string
}

const testPrefix = "198.51.100.0/24"

func newSim(t *testing.T, version netboxsim.Version) *sim {
	s := &sim{Server: netboxsim.New(version), t: t}
	s.AddTenant("shop")
	s.AddPrefix(testPrefix, 0)
	s.url = serve(t, s)
	return s
}

func serve(t *testing.T, h http.Handler) string {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.URL
}

func (s *sim) pool(cluster string, edits ...func(*Config)) *Pool {
	cfg := Config{URL: s.url, Tenant: "shop", Cluster: cluster, Token: fixed(netboxsim.Token)}
	for _, edit := range edits {
		edit(&cfg)
	}
	return mustPool(s.t, cfg)
}

func fromPrefix(cfg *Config) { cfg.Prefixes = []netip.Prefix{netip.MustParsePrefix(testPrefix)} }

func reserved(address string) netboxsim.Record {
	return netboxsim.Record{Address: netip.MustParsePrefix(address), Status: statusReserved, Tenant: "shop"}
}

// reserve adds n free records from 10.0.0.1 on.
func (s *sim) reserve(n int) {
	for a := addr("10.0.0.1"); n > 0; a, n = a.Next(), n-1 {
		s.Put(reserved(a.String() + "/16"))
	}
}

func (s *sim) active() []netboxsim.Record {
	return s.Records(func(r netboxsim.Record) bool { return r.Status == statusActive })
}

func (s *sim) edit(id int64, change func(*netboxsim.Record)) {
	r := s.Records(func(r netboxsim.Record) bool { return r.ID == id })[0]
	change(&r)
	s.Put(r)
}

func (s *sim) always(fault netboxsim.Fault) {
	s.Intercept(func(netboxsim.Request) netboxsim.Fault { return fault })
}

// onNextChange applies fault to the next request that would change a record.
func (s *sim) onNextChange(fault netboxsim.Fault) {
	var done atomic.Bool
	s.Intercept(func(r netboxsim.Request) netboxsim.Fault {
		if r.Changes() && !done.Swap(true) {
			return fault
		}
		return netboxsim.Fault{}
	})
}
