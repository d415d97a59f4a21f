package netbox

import (
	"net/netip"
	"testing"

	"purelb/test/netboxsim"
)

func TestIPRangesAreLeftAlone(t *testing.T) {
	for _, version := range []netboxsim.Version{netboxsim.V40, netboxsim.V43, netboxsim.V46} {
		s := newSim(t, version)
		s.AddRange("198.51.100.1/24", "198.51.100.99/24", 0)
		s.AddRange("198.51.100.100/24", "198.51.100.200/24", s.AddVRF("other", "1:1"))
		p := s.pool("east", fromPrefix)
		mustClaim(t, p, Request{Service: web, Family: 4}, "198.51.100.100/24")
		_, err := p.Claim(t.Context(), Request{Service: mail, Address: addr("198.51.100.7")})
		wantReason(t, err, NotFree)
		s.Put(reserved("198.51.100.7/24"))
		mustClaim(t, p, Request{Service: mail, Address: addr("198.51.100.7")}, "198.51.100.7/24")

		s.Configure(func(c *netboxsim.Settings) { c.HideRanges = true })
		if version < netboxsim.V43 {
			mustClaim(t, p, Request{Service: numbered(1), Family: 4}, "198.51.100.101/24")
		} else {
			wantReason(t, p.Check(t.Context(), nil), TokenRefused)
		}
	}
}

func TestAnIPRangeLongerThanNetBoxsOffer(t *testing.T) {
	s := newSim(t, netboxsim.V46)
	s.AddPrefix("10.0.0.0/21", 0)
	s.AddRange("10.0.0.1/21", "10.0.7.252/21", 0)
	p := s.pool("east", func(c *Config) { c.Prefixes = []netip.Prefix{netip.MustParsePrefix("10.0.0.0/21")} })
	mustClaim(t, p, Request{Service: web, Family: 4}, "10.0.7.253/21")
	mustClaim(t, p, Request{Service: mail, Family: 4}, "10.0.7.254/21")
	wantReason(t, p.Check(t.Context(), nil), PoolEmpty)
}
