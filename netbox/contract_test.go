package netbox

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"

	"purelb/test/netboxsim"
)

// TestContract holds what we rely on in NetBox. It sees the server only through
// its API, so NETBOX_URL and NETBOX_USER_TOKEN can point it at a real one. Each
// case works in a tenant and a VRF of its own, and deletes them afterwards.
func TestContract(t *testing.T) {
	if base := os.Getenv("NETBOX_URL"); base != "" {
		runContract(t, base, os.Getenv("NETBOX_USER_TOKEN"))
		return
	}
	for version, token := range map[netboxsim.Version]string{
		netboxsim.V37: netboxsim.Token,
		netboxsim.V40: netboxsim.Token,
		netboxsim.V45: netboxsim.TokenV2,
		netboxsim.V46: netboxsim.TokenV2,
	} {
		t.Run("simulated "+version.String(), func(t *testing.T) {
			server := httptest.NewServer(netboxsim.New(version))
			t.Cleanup(server.Close)
			runContract(t, server.URL, token)
		})
	}
}

func runContract(t *testing.T, base, token string) {
	for name, test := range map[string]func(*testing.T, *site){
		"reserved records": contractReserved,
		"prefixes":         contractPrefixes,
		"pool prefixes":    contractPoolPrefixes,
		"guards":           contractGuards,
		"adoption":         contractAdoption,
		"sweep":            contractSweep,
		"race":             contractRace,
		"errors":           contractErrors,
	} {
		t.Run(name, func(t *testing.T) { test(t, newSite(t, base, token)) })
	}
}

func contractReserved(t *testing.T, s *site) {
	first := s.add("192.0.2.10/24", statusReserved, "for the web shop")
	s.add("192.0.2.11/24", statusReserved, "")
	s.add("2001:db8::10/64", statusReserved, "")
	p := s.pool("east")

	mustClaim(t, p, Request{Service: web, Family: 4}, "192.0.2.10/24")
	mustClaim(t, p, Request{Service: web, Family: 6}, "2001:db8::10/64")
	mustClaim(t, p, Request{Service: web, Family: 4}, "192.0.2.10/24")
	if r := s.read(first); r.Status.Value != statusActive ||
		!strings.HasPrefix(r.Description, "lb/"+p.cluster+"/uid-web/r") || !strings.HasSuffix(r.Description, " shop/web") {
		t.Errorf("after the claim, %s", r)
	}
	_, err := p.Claim(t.Context(), Request{Service: mail, Address: addr("192.0.2.10"), Usable: except("192.0.2.10")})
	wantReason(t, err, NotFree)
	mustClaim(t, p, Request{Service: mail, Address: addr("192.0.2.11")}, "192.0.2.11/24")
	_, err = p.Claim(t.Context(), Request{Service: mail, Family: 6})
	wantReason(t, err, PoolEmpty)
	wantReason(t, p.Check(t.Context(), nil), PoolEmpty)

	must(t, p.ReleaseService(t.Context(), web.UID, unused))
	if r := s.read(first); r.Status.Value != statusReserved || r.Description != "for the web shop" || r.Comments != "" {
		t.Errorf("after the release, %s and comments %q", r, r.Comments)
	}
	must(t, p.Check(t.Context(), nil))
}

func contractPrefixes(t *testing.T, s *site) {
	p := s.pool("east", s.addPrefix("198.51.100.0/30"), s.addPrefix("2001:db8:1::/64"))
	s.add("198.51.100.1/30", statusReserved, "gateway")

	mustClaim(t, p, Request{Service: web, Family: 4}, "198.51.100.2/30")
	mustClaim(t, p, Request{Service: web, Family: 4}, "198.51.100.2/30")
	mustClaim(t, p, Request{Service: web, Family: 6}, "2001:db8:1::1/64")
	mustClaim(t, p, Request{Service: mail, Address: addr("2001:db8:1::25")}, "2001:db8:1::25/64")
	_, err := p.Claim(t.Context(), Request{Service: mail, Family: 4})
	wantReason(t, err, PoolEmpty)
	parent, err := p.findPrefix(t.Context(), p.prefixes[0])
	must(t, err)
	if _, err := p.post(t.Context(), parent.availablePath(), change{}, mail); !answered(err, http.StatusConflict) {
		t.Errorf("taking from a full prefix: %v, want 409", err)
	}
	if _, err := p.create(t.Context(), parent, addr("198.51.100.2"), mail); !errors.Is(err, errDuplicate) {
		t.Errorf("creating a duplicate: %v", err)
	}

	must(t, p.ReleaseService(t.Context(), web.UID, unused))
	must(t, p.ReleaseService(t.Context(), mail.UID, unused))
	if left := s.records(); len(left) != 1 || left[0].Description != "gateway" {
		t.Errorf("left after the release: %v", left)
	}
}

// A prefix that is marked as a pool has no network or broadcast address.
func contractPoolPrefixes(t *testing.T, s *site) {
	const cidr = "198.51.100.0/30"
	s.deleteLater(prefixesPath, s.create(prefixesPath, object{Prefix: cidr, VRF: s.vrfID, IsPool: true}))
	p := s.pool("east", netip.MustParsePrefix(cidr))
	mustClaim(t, p, Request{Service: web, Family: 4}, "198.51.100.0/30")
	mustClaim(t, p, Request{Service: mail, Address: addr("198.51.100.3")}, "198.51.100.3/30")
}

func contractGuards(t *testing.T, s *site) {
	id := s.add("192.0.2.10/24", statusReserved, "")
	p := s.pool("east")
	stale := s.read(id)
	must(t, p.probeGuards(t.Context(), stale, false))
	if p.Unguarded() {
		t.Fatal("the server ignores filters on the URL of a record")
	}
	mustClaim(t, p, Request{Service: web, Family: 4}, "192.0.2.10/24")
	older := s.read(id)
	mustClaim(t, p, Request{Service: web, Family: 4}, "192.0.2.10/24")
	want := s.read(id)
	for _, late := range []call{
		{method: http.MethodPatch, path: stale.path(), query: guard(stale), body: &change{Description: new("late claim")}},
		{method: http.MethodPatch, path: older.path(), query: guard(older), body: &change{Status: statusReserved}},
		{method: http.MethodDelete, path: older.path(), query: guard(older)},
	} {
		if _, err := p.api.do(t.Context(), late, &record{}); !answered(err, http.StatusNotFound) {
			t.Errorf("%s with the stale guard %v: %v, want 404", late.method, late.query, err)
		}
	}
	if got := s.read(id); got.LastUpdated != want.LastUpdated {
		t.Errorf("a stale write went through: %s", got)
	}
}

func contractAdoption(t *testing.T, s *site) {
	id := s.add("192.0.2.10/24", statusActive, "")
	p := s.pool("east")
	holding := Holding{Address: addr("192.0.2.10"), Services: []Service{web, mail}}
	_, err := p.Hold(t.Context(), holding)
	wantReason(t, err, NotOurs)

	holding.Adopt = true
	r, err := p.Hold(t.Context(), holding)
	must(t, err)
	if r != (Record{ID: id, Address: netip.MustParsePrefix("192.0.2.10/24"), ServiceUID: web.UID}) {
		t.Errorf("adopted %+v", r)
	}
	_, err = s.pool("west").Hold(t.Context(), holding)
	wantReason(t, err, NotOurs)

	must(t, p.Release(t.Context(), holding.Address, unused))
	if r := s.read(id); r.Status.Value != statusReserved || r.Description != "" {
		t.Errorf("after the release, %s", r)
	}
}

func contractSweep(t *testing.T, s *site) {
	for i := range 3 {
		s.add(fmt.Sprintf("192.0.2.1%d/24", i), statusReserved, "")
	}
	p := s.pool("east")
	mustClaim(t, p, Request{Service: web, Family: 4}, "192.0.2.10/24")
	orphan := mustClaim(t, p, Request{Service: mail, Family: 4}, "192.0.2.11/24")
	theirs := mustClaim(t, s.pool("east-2"), Request{Service: mail, Family: 4}, "192.0.2.12/24")
	for round, want := range []string{statusActive, statusReserved} {
		result, err := p.Sweep(t.Context(), func(r Record) bool { return r.ServiceUID == web.UID })
		must(t, err)
		if got := s.read(orphan.ID); got.Status.Value != want || len(result.Held) != 1 || len(result.Freed) != round {
			t.Errorf("sweep %d found %+v, and %s", round+1, result, got)
		}
	}
	if r := s.read(theirs.ID); r.Status.Value != statusActive {
		t.Errorf("swept another cluster's %s", r)
	}
}

func contractRace(t *testing.T, s *site) {
	const each = 5
	for i := range 2 * each {
		s.add(fmt.Sprintf("192.0.2.%d/24", 10+i), statusReserved, "")
	}
	cidr := s.addPrefix("198.51.100.0/24")
	var wg sync.WaitGroup
	var taken sync.Map
	for _, p := range []*Pool{s.pool("a"), s.pool("b"), s.pool("c", cidr), s.pool("d", cidr)} {
		wg.Go(func() {
			for i := range each {
				r, err := p.Claim(t.Context(), Request{Service: numbered(i), Family: 4})
				if other, twice := taken.LoadOrStore(r.Address, p.cluster); err != nil || twice {
					t.Errorf("cluster %s got %s, which %s has; error %v", p.cluster, r.Address, other, err)
				}
			}
		})
	}
	wg.Wait()
}

func contractErrors(t *testing.T, s *site) {
	for reason, edit := range map[Reason]func(*Config){
		TokenRefused:  func(c *Config) { c.Token = fixed(strings.Repeat("f", 40)) },
		UnknownTenant: func(c *Config) { c.Tenant += "-missing" },
		UnknownPrefix: func(c *Config) { c.Prefixes = []netip.Prefix{netip.MustParsePrefix("203.0.113.0/24")} },
		PoolEmpty:     func(*Config) {},
	} {
		cfg := s.config("east")
		edit(&cfg)
		p := mustPool(t, cfg)
		wantReason(t, p.Check(t.Context(), nil), reason)
		_, err := p.Claim(t.Context(), Request{Service: web, Family: 4})
		wantReason(t, err, reason)
	}
}

// site is a tenant and a VRF of one name on the server under test.
type site struct {
	t                 *testing.T
	base, token, name string
	vrfID             int64
	admin             *Pool
}

// object is the body that creates a tenant, a VRF, a prefix or an address.
type object struct {
	Name        string  `json:"name,omitzero"`
	Slug        string  `json:"slug,omitzero"`
	Prefix      string  `json:"prefix,omitzero"`
	Address     string  `json:"address,omitzero"`
	Status      string  `json:"status,omitzero"`
	Description string  `json:"description,omitzero"`
	VRF         int64   `json:"vrf,omitzero"`
	Tenant      *tenant `json:"tenant,omitzero"`
	IsPool      bool    `json:"is_pool,omitempty"`
}

func newSite(t *testing.T, base, token string) *site {
	s := &site{t: t, base: base, token: token, name: "purelb-test-" + strings.ToLower(rand.Text()[:8])}
	s.admin = s.pool("admin")
	s.deleteLater("tenancy/tenants/", s.create("tenancy/tenants/", object{Name: s.name, Slug: s.name}))
	s.vrfID = s.create("ipam/vrfs/", object{Name: s.name})
	s.deleteLater("ipam/vrfs/", s.vrfID)
	t.Cleanup(func() {
		for _, r := range s.records() {
			s.delete(r.path())
		}
	})
	return s
}

func (s *site) config(cluster string) Config {
	return Config{URL: s.base, Tenant: s.name, VRF: s.name, Cluster: s.name + "-" + cluster, Token: fixed(s.token)}
}

func (s *site) pool(cluster string, prefixes ...netip.Prefix) *Pool {
	cfg := s.config(cluster)
	cfg.Prefixes = prefixes
	return mustPool(s.t, cfg)
}

func (s *site) create(path string, o object) int64 {
	s.t.Helper()
	body, err := json.Marshal(o)
	must(s.t, err)
	req, err := http.NewRequestWithContext(s.t.Context(), http.MethodPost, s.admin.api.base.String()+path, bytes.NewReader(body))
	must(s.t, err)
	req.Header = http.Header{"Authorization": {"Token " + s.token}, "Content-Type": {"application/json"}}
	resp, err := s.admin.api.http.Do(req)
	must(s.t, err)
	defer func() { _ = resp.Body.Close() }()
	var created struct{ ID int64 }
	if err := json.NewDecoder(resp.Body).Decode(&created); err != nil || resp.StatusCode != http.StatusCreated {
		s.t.Fatalf("POST %s: %s: the token must be able to add and delete tenants, VRFs, prefixes and IP addresses", path, resp.Status)
	}
	return created.ID
}

// delete and records run in cleanups, when the test's own context has ended.
func (s *site) delete(path string) {
	_, err := s.admin.api.do(context.Background(), call{method: http.MethodDelete, path: path}, nil)
	must(s.t, err)
}

func (s *site) records() []record {
	records, err := s.admin.collect(context.Background(), url.Values{"tenant": {s.name}}, s.admin.inScope)
	must(s.t, err)
	return records
}

func (s *site) deleteLater(path string, id int64) {
	s.t.Cleanup(func() { s.delete(fmt.Sprintf("%s%d/", path, id)) })
}

func (s *site) add(address, status, description string) int64 {
	return s.create(addressesPath, object{Address: address, Status: status, Description: description, VRF: s.vrfID, Tenant: &tenant{Slug: s.name}})
}

func (s *site) addPrefix(cidr string) netip.Prefix {
	s.deleteLater(prefixesPath, s.create(prefixesPath, object{Prefix: cidr, VRF: s.vrfID}))
	return netip.MustParsePrefix(cidr)
}

func (s *site) read(id int64) (r record) {
	must(s.t, s.admin.api.get(s.t.Context(), record{ID: id}.path(), nil, &r))
	return r
}
