package netbox

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	"purelb/test/netboxsim"
)

// eachMode runs test against reserved records and against a prefix, with
// filters as the only guard and with ETags as the only guard.
func eachMode(t *testing.T, test func(t *testing.T, s *sim, mode func(*Config))) {
	for name, mode := range map[string]func(*Config){"reserved": func(*Config) {}, "prefix": fromPrefix} {
		for _, version := range []netboxsim.Version{netboxsim.V37, netboxsim.V46} {
			t.Run(name+" "+version.String(), func(t *testing.T) {
				s := newSim(t, version)
				s.Configure(func(c *netboxsim.Settings) { c.IgnoreGuards = version == netboxsim.V46 })
				s.reserve(3)
				test(t, s, mode)
			})
		}
	}
}

// Each step of a claim and of a release is cut short in turn, before and after
// NetBox acts on it. A new Pool then finishes the work, as after a restart.
func TestCutShortAtEachStep(t *testing.T) {
	eachMode(t, func(t *testing.T, s *sim, mode func(*Config)) {
		cutShort := func(step int, fault netboxsim.Fault, want int, op func(*Pool) error) (cut bool) {
			var seen atomic.Int64
			s.Intercept(func(netboxsim.Request) netboxsim.Fault {
				switch n := int(seen.Add(1)); {
				case n == step:
					return fault
				case n > step:
					return netboxsim.Fault{Instead: netboxsim.HangUp}
				}
				return netboxsim.Fault{}
			})
			if err := op(s.pool("east", mode)); err != nil {
				wantReason(t, err, Unreachable)
				cut = true
			}
			s.Intercept(nil)
			must(t, op(s.pool("east", mode)))
			if got := s.active(); len(got) != want {
				t.Fatalf("cut at request %d: active records %+v, want %d", step, got, want)
			}
			return cut
		}
		for _, fault := range []netboxsim.Fault{{Instead: netboxsim.HangUp}, {DropReply: true}} {
			for step, more := 1, true; more; step++ {
				more = cutShort(step, fault, 1, func(p *Pool) error {
					_, err := p.Claim(t.Context(), Request{Service: web, Family: 4})
					return err
				})
				more = cutShort(step, fault, 0, func(p *Pool) error { return p.ReleaseService(t.Context(), web.UID, unused) }) || more
			}
		}
	})
}

// overtake holds back the first change of slow until fast has run.
func overtake(s *sim, slow, fast func()) {
	arrived, resume, done := make(chan struct{}), make(chan struct{}), make(chan struct{})
	s.onNextChange(netboxsim.Fault{Before: func() { close(arrived); <-resume }})
	go func() { defer close(done); slow() }()
	<-arrived
	defer func() { close(resume); <-done }()
	fast()
}

func TestOvertakenClaimTakesAnotherAddress(t *testing.T) {
	eachMode(t, func(t *testing.T, s *sim, mode func(*Config)) {
		claim := func(p *Pool) func() {
			return func() {
				if _, err := p.Claim(t.Context(), Request{Service: web, Family: 4}); err != nil {
					t.Error(err)
				}
			}
		}
		overtake(s, claim(s.pool("east", mode)), claim(s.pool("west", mode)))
		if got := s.active(); len(got) != 2 || !strings.HasPrefix(got[0].Description, "lb/west/") {
			t.Errorf("active records: %+v", got)
		}
	})
}

func TestLateReleaseLosesToANewClaim(t *testing.T) {
	eachMode(t, func(t *testing.T, s *sim, mode func(*Config)) {
		p, old := s.pool("east", mode), s.pool("east", mode)
		first, err := p.Claim(t.Context(), Request{Service: web, Family: 4})
		must(t, err)
		var claimed atomic.Bool
		overtake(s, func() {
			_ = old.ReleaseService(t.Context(), web.UID, func(Record) bool { return claimed.Load() })
		}, func() {
			mustClaim(t, p, Request{Service: web, Family: 4}, first.Address.String())
			claimed.Store(true)
		})
		if got := s.active(); len(got) != 1 {
			t.Errorf("active records: %+v", got)
		}
	})
}

func TestSweepFreesTheDoubleOfALateWrite(t *testing.T) {
	s := newSim(t, netboxsim.V40)
	p, old := s.pool("east", fromPrefix), s.pool("east", fromPrefix)
	var kept Record
	overtake(s, func() { _, _ = old.Claim(t.Context(), Request{Service: web, Family: 4}) }, func() {
		kept = mustClaim(t, p, Request{Service: web, Family: 4}, "198.51.100.1/24")
	})
	for _, want := range []int{2, 1} {
		_, err := p.Sweep(t.Context(), func(r Record) bool { return r == kept })
		must(t, err)
		if got := s.active(); len(got) != want || got[0].ID != kept.ID {
			t.Fatalf("active records %+v, want %d", got, want)
		}
	}
}

func TestSweepSparesARecordClaimedAgain(t *testing.T) {
	s := newSim(t, netboxsim.V40)
	s.reserve(1)
	p := s.pool("east")
	for range 3 {
		mustClaim(t, p, Request{Service: web, Family: 4}, "10.0.0.1/16")
		if result, err := p.Sweep(t.Context(), unused); err != nil || len(result.Freed) > 0 || result.Suspects != 1 {
			t.Fatalf("sweep: %+v, %v", result, err)
		}
	}
}

func TestRequestedAddressWhereDuplicatesAreAllowed(t *testing.T) {
	s := newSim(t, netboxsim.V40)
	s.Configure(func(c *netboxsim.Settings) { c.AllowDuplicates = true })
	east, west := s.pool("east", fromPrefix), s.pool("west", fromPrefix)
	req := Request{Service: web, Address: addr("198.51.100.7")}
	overtake(s, func() {
		_, err := east.Claim(t.Context(), req)
		wantReason(t, err, NotFree)
	}, func() { mustClaim(t, west, req, "198.51.100.7/24") })
	if got := s.active(); len(got) != 1 || !strings.HasPrefix(got[0].Description, "lb/west/") {
		t.Errorf("active records: %+v", got)
	}
	for _, bad := range []string{"198.51.100.0", "198.51.100.255", "203.0.113.1"} {
		_, err := east.Claim(t.Context(), Request{Service: web, Address: addr(bad)})
		wantReason(t, err, NotFree)
	}
}

func TestChoiceOfAddress(t *testing.T) {
	for name, mode := range map[string]func(*Config){"reserved": func(*Config) {}, "prefix": fromPrefix} {
		t.Run(name, func(t *testing.T) {
			s := newSim(t, netboxsim.V40)
			for i := 1; i <= 3 && name == "reserved"; i++ {
				s.Put(reserved(fmt.Sprintf("198.51.100.%d/24", i)))
			}
			req := Request{
				Service: web, Family: 4,
				Usable: func(a netip.Addr) bool { return a == addr("198.51.100.2") || a == addr("198.51.100.3") },
				Last:   func(a netip.Addr) bool { return a == addr("198.51.100.2") },
			}
			mustClaim(t, s.pool("east", mode), req, "198.51.100.3/24")
			req.Service = mail
			mustClaim(t, s.pool("east", mode), req, "198.51.100.2/24")
		})
	}
}

func TestVRF(t *testing.T) {
	s := newSim(t, netboxsim.V37)
	for i, name := range []string{"red", "blue"} {
		r := reserved(fmt.Sprintf("10.0.0.%d/16", i+1))
		r.VRF = s.AddVRF(name, fmt.Sprint("65000:", i))
		s.Put(r)
		s.AddPrefix("203.0.113.0/24", r.VRF)
	}
	in := func(vrf string) func(*Config) { return func(c *Config) { c.VRF = vrf } }
	mustClaim(t, s.pool("east", in("blue")), Request{Service: web, Family: 4}, "10.0.0.2/16")
	mustClaim(t, s.pool("east", in("65000:0")), Request{Service: web, Family: 4}, "10.0.0.1/16")

	shared := func(c *Config) { c.Prefixes = []netip.Prefix{netip.MustParsePrefix("203.0.113.0/24")} }
	wantReason(t, s.pool("east", shared).Check(t.Context(), nil), UnknownPrefix)
	wantReason(t, s.pool("east", shared, in("green")).Check(t.Context(), nil), UnknownPrefix)
	r := mustClaim(t, s.pool("east", shared, in("blue")), Request{Service: mail, Family: 4}, "203.0.113.1/24")
	if got := s.active(); got[2].ID != r.ID || got[2].VRF != got[1].VRF {
		t.Errorf("the new record is not in the blue VRF: %+v", got)
	}
}

func TestRefusedWrites(t *testing.T) {
	s := newSim(t, netboxsim.V40)
	locked := reserved("10.0.0.1/16")
	locked.ViewOnly = true
	for _, r := range []netboxsim.Record{locked, reserved("10.0.0.2/16"), reserved("10.0.0.2/24"), reserved("10.0.0.3/16")} {
		s.Put(r)
	}
	p := s.pool("east")
	req := Request{Service: web, Family: 4}

	s.Configure(func(c *netboxsim.Settings) { c.ReadOnly = true })
	_, err := p.Claim(t.Context(), req)
	wantReason(t, err, TokenRefused)
	s.Configure(func(c *netboxsim.Settings) { c.ReadOnly = false })

	s.always(netboxsim.Fault{LoseBody: true})
	_, err = p.Claim(t.Context(), req)
	wantReason(t, err, Unreachable)
	s.Intercept(nil)

	mustClaim(t, p, req, "10.0.0.3/16")
	_, err = p.Claim(t.Context(), Request{Service: mail, Family: 4})
	wantReason(t, err, Rejected)
}

func TestIgnoredGuardsAreReported(t *testing.T) {
	for version, want := range map[netboxsim.Version]bool{netboxsim.V45: true, netboxsim.V46: false} {
		s := newSim(t, version)
		s.Configure(func(c *netboxsim.Settings) { c.IgnoreGuards = true })
		s.reserve(1)
		p := s.pool("east")
		mustClaim(t, p, Request{Service: web, Family: 4}, "10.0.0.1/16")
		if p.Unguarded() != want {
			t.Errorf("NetBox %s: Unguarded is %v", version, !want)
		}
	}
}

func TestHold(t *testing.T) {
	s := newSim(t, netboxsim.V40)
	s.reserve(1)
	p := s.pool("east")
	id := mustClaim(t, p, Request{Service: web, Family: 4}, "10.0.0.1/16").ID
	hold := func(services ...Service) (Record, error) {
		return p.Hold(t.Context(), Holding{Address: addr("10.0.0.1"), Services: services})
	}

	before := s.active()
	if r, err := hold(mail, web); err != nil || r.ServiceUID != web.UID || !slices.Equal(before, s.active()) {
		t.Errorf("holding a true record: %+v, %v", r, err)
	}
	if r, err := hold(mail); err != nil || r.ServiceUID != mail.UID {
		t.Errorf("after the named sharer left: %+v, %v", r, err)
	}
	s.edit(id, func(r *netboxsim.Record) { r.Status, r.Description = statusReserved, "" })
	if _, err := hold(mail); err != nil || len(s.active()) != 1 {
		t.Errorf("a record that is reserved again was not claimed: %v", err)
	}
	s.Remove(id)
	_, err := hold(mail)
	wantReason(t, err, NotOurs)
}

func TestReleaseKeepsWhatTheSiteChanged(t *testing.T) {
	for name, edit := range map[string]func(*netboxsim.Record){
		"status":    func(r *netboxsim.Record) { r.Status = "deprecated" },
		"interface": func(r *netboxsim.Record) { r.Assigned = true },
	} {
		s := newSim(t, netboxsim.V40)
		p := s.pool("east", fromPrefix)
		s.edit(mustClaim(t, p, Request{Service: web, Family: 4}, "198.51.100.1/24").ID, edit)
		want := s.Records(nil)[0]
		must(t, p.ReleaseService(t.Context(), web.UID, unused))
		if got := s.Records(nil); len(got) != 1 || got[0].Status != want.Status || got[0].Description != "" {
			t.Errorf("%s: left %+v", name, got)
		}
	}
}

// Even a server that applies no filter and no guard must not lead us to a
// record that is not ours.
func TestOthersRecordsAreNeverWritten(t *testing.T) {
	s := newSim(t, netboxsim.V37)
	s.Configure(func(c *netboxsim.Settings) { c.IgnoreFilters, c.IgnoreGuards = true, true })
	for i, r := range []netboxsim.Record{
		{Status: statusReserved, Tenant: "bank"},
		{Status: statusReserved},
		{Status: statusActive, Tenant: "bank"},
		{Status: statusReserved, Tenant: "shop", Assigned: true},
		{Status: statusActive, Tenant: "shop", Assigned: true},
		{Status: "deprecated", Tenant: "shop"},
		{Status: statusActive, Tenant: "shop", Description: "lb/west/uid-web/r1 shop/web"},
		{Status: statusReserved, Tenant: "shop", Description: "lb/west/uid-web/r1 shop/web"},
		{Status: statusActive, Tenant: "shop", Description: "lb/EAST/uid-web/r1 shop/web"},
		{Status: statusActive, Tenant: "shop", Description: "lb/east/uid-web/z1 from a later release"},
	} {
		r.Address = netip.MustParsePrefix(fmt.Sprintf("198.51.100.%d/24", i+1))
		s.Put(r)
	}
	before := s.Records(nil)
	for _, p := range []*Pool{s.pool("east"), s.pool("east", fromPrefix)} {
		for _, r := range before {
			_, err := p.Claim(t.Context(), Request{Service: web, Address: r.Address.Addr()})
			wantReason(t, err, NotFree)
			_, err = p.Hold(t.Context(), Holding{Address: r.Address.Addr(), Services: []Service{web}, Adopt: true})
			wantReason(t, err, NotOurs)
			must(t, p.Release(t.Context(), r.Address.Addr(), unused))
			must(t, p.ReleaseService(t.Context(), web.UID, unused))
			_, err = p.Sweep(t.Context(), unused)
			must(t, err)
		}
	}
	_, err := s.pool("east").Claim(t.Context(), Request{Service: web, Family: 4})
	wantReason(t, err, PoolEmpty)
	if after := s.Records(nil); !slices.Equal(before, after) {
		t.Errorf("records changed:\n%+v\n%+v", before, after)
	}
}

func TestLongNamesFitTheDescription(t *testing.T) {
	s := newSim(t, netboxsim.V40)
	s.reserve(1)
	long := strings.Repeat("n", 63)
	svc := Service{UID: strings.Repeat("u", 36), Namespace: long, Name: long}
	if r := mustClaim(t, s.pool(long), Request{Service: svc, Family: 4}, "10.0.0.1/16"); r.ServiceUID != svc.UID {
		t.Errorf("the marker names %q", r.ServiceUID)
	}
}

func TestSavedDescriptionComesBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		comments := strings.TrimSpace(rapid.String().Draw(t, "comments"))
		description := rapid.String().Draw(t, "description")
		if gotComments, got := restoreDescription(saveDescription(comments, description)); gotComments != comments || got != description {
			t.Fatalf("got comments %q and description %q", gotComments, got)
		}
	})
}
