package bgp

import (
	"net/netip"

	"github.com/osrg/gobgp/v4/api"
)

// filter compiles a user's filter for the peers in scope. To accept is to tag
// the route as passed, which skips the rest of this filter but not the next one.
func (c *compiler) filter(f Filter, scope []netip.Prefix, passed uint32) {
	for _, s := range f.Statements {
		scope := scope
		if m := s.Neighbors; m != nil && m.Invert {
			scope = subtract(scope, m.Members)
		} else if m != nil {
			scope = intersect(scope, m.Members)
		}
		for _, when := range c.prefixTests(s.Prefixes) {
			when.LargeCommunitySet = c.lacksTags(passed)
			when.AsPathSet = c.patternTest(api.DefinedType_DEFINED_TYPE_AS_PATH, s.ASPaths)
			when.CommunitySet = c.patternTest(api.DefinedType_DEFINED_TYPE_COMMUNITY, s.Communities)
			c.emitFor(scope, when, c.actions(s, passed))
		}
	}
	if f.RejectByDefault {
		c.emitFor(scope, &api.Conditions{LargeCommunitySet: c.lacksTags(passed)}, reject)
	}
}

// prefixTests returns conditions of which a route meets one if it passes m.
// GoBGP's sets hold one family, and never match the other, even inverted.
func (c *compiler) prefixTests(m *Match[PrefixRange]) (tests []*api.Conditions) {
	if m == nil {
		return []*api.Conditions{{}}
	}
	for _, family := range unicastFamilies {
		set := &api.DefinedSet{DefinedType: api.DefinedType_DEFINED_TYPE_PREFIX}
		for _, r := range m.Members {
			if FamilyOf(r.Prefix.Addr()) == family {
				set.Prefixes = append(set.Prefixes, &api.Prefix{IpPrefix: r.Prefix.String(), MaskLengthMin: uint32(r.Min), MaskLengthMax: uint32(r.Max)})
			}
		}
		if len(set.Prefixes) > 0 {
			tests = append(tests, &api.Conditions{PrefixSet: c.define(set, matchType(m))})
		} else if m.Invert {
			tests = append(tests, &api.Conditions{AfiSafiIn: []*api.Family{families[family]}})
		}
	}
	return tests
}

func (c *compiler) patternTest(kind api.DefinedType, m *Match[string]) *api.MatchSet {
	if m == nil {
		return nil
	}
	return c.define(&api.DefinedSet{DefinedType: kind, List: m.Members}, matchType(m))
}

func matchType[T any](m *Match[T]) api.MatchSet_Type {
	switch {
	case m.All:
		return api.MatchSet_TYPE_ALL
	case m.Invert:
		return api.MatchSet_TYPE_INVERT
	}
	return api.MatchSet_TYPE_ANY
}

var communityOps = map[string]api.CommunityAction_Type{
	"add":     api.CommunityAction_TYPE_ADD,
	"remove":  api.CommunityAction_TYPE_REMOVE,
	"replace": api.CommunityAction_TYPE_REPLACE,
}

func (c *compiler) actions(s Statement, passed uint32) *api.Actions {
	if s.Verdict == Reject {
		return reject
	}
	then := &api.Actions{LocalPref: localPref(s.LocalPref)}
	if s.Verdict == Accept {
		then.LargeCommunity = change(api.CommunityAction_TYPE_ADD, tag(passed))
	}
	if op, ok := communityOps[s.CommunityOp]; ok {
		then.Community = change(op, s.CommunityArgs...)
	}
	if s.MED != nil && s.AddMED {
		then.Med = &api.MedAction{Type: api.MedAction_TYPE_MOD, Value: *s.MED}
	} else if s.MED != nil {
		then.Med = &api.MedAction{Type: api.MedAction_TYPE_REPLACE, Value: *s.MED}
	}
	if s.PrependCount > 0 {
		then.AsPrepend = &api.AsPrependAction{Asn: s.PrependASN, Repeat: uint32(s.PrependCount)}
	}
	return then
}
