package read

import (
	"cmp"
	"math"
	"net/netip"
	"slices"
	"strings"

	"purelb/bgp"
	"purelb/crds/bgpv1"
	"purelb/internal/base/safetext"
)

// The types of defined set.
const (
	prefixSet    = "prefix"
	neighborSet  = "neighbor"
	asPathSet    = "as-path"
	communitySet = "community"
)

type setName struct{ kind, name string }

// definedSet has the members of its own type only.
type definedSet struct {
	prefixes  []bgp.PrefixRange
	neighbors []netip.Prefix
	patterns  []string
}

func (r *bgpReader) readSets() {
	r.sets = map[setName]definedSet{}
	for field, s := range boundedEntries(r.checker, "spec.definedSets", r.spec.DefinedSets) {
		kind := strings.ToLower(s.Type)
		if kinds := []string{prefixSet, neighborSet, asPathSet, communitySet}; !slices.Contains(kinds, kind) && len(s.List) == 0 {
			r.warn(field+".type", `write "prefix"`, "%s is not known, and is taken as prefix", safetext.Quote(s.Type))
			kind = prefixSet
		} else {
			kind = r.oneOf(field+".type", s.Type, kinds...)
		}
		if _, taken := r.sets[setName{kind, s.Name}]; taken {
			r.fail(field+".name", "give each set a name of its own", "the name %s is used twice", safetext.Quote(s.Name))
		}
		r.sets[setName{kind, s.Name}] = r.setMembers(field, kind, &s)
	}
}

func (r *bgpReader) setMembers(field, kind string, s *bgpv1.DefinedSet) (set definedSet) {
	if kind == prefixSet && len(s.List) > 0 {
		r.fail(field+".list", "write the members under prefixes, each with an ipPrefix", "a prefix set has no list")
	} else if kind != prefixSet && len(s.Prefixes) > 0 {
		r.fail(field+".prefixes", "write the members under list", "only a prefix set has prefixes")
	}
	for field, p := range boundedEntries(r.checker, field+".prefixes", s.Prefixes) {
		prefix, err := parseSubnet(p.IPPrefix)
		if r.check(field+".ipPrefix", err) {
			own, full := int64(prefix.Bits()), int64(prefix.Addr().BitLen())
			least := r.inRange(field+".maskLengthMin", cmp.Or(p.MaskLengthMin, own), own, full)
			most := r.inRange(field+".maskLengthMax", cmp.Or(p.MaskLengthMax, least), min(least, full), full)
			set.prefixes = append(set.prefixes, bgp.PrefixRange{Prefix: prefix, Min: int(least), Max: int(most)})
		}
	}
	for field, text := range boundedEntries(r.checker, field+".list", s.List) {
		switch kind {
		case neighborSet:
			prefix, err := parseSubnet(text)
			if addr, addrErr := netip.ParseAddr(text); addrErr == nil {
				prefix, err = netip.PrefixFrom(addr, addr.BitLen()), nil
			}
			r.check(field, err)
			set.neighbors = append(set.neighbors, prefix)
		case asPathSet:
			r.asPathPattern(field, text)
			set.patterns = append(set.patterns, text)
		case communitySet:
			set.patterns = append(set.patterns, r.community(field, text, 2))
		}
	}
	return set
}

var wellKnownCommunities = map[string]string{
	"graceful-shutdown":   "65535:0",
	"blackhole":           "65535:666",
	"no-export":           "65535:65281",
	"no-advertise":        "65535:65282",
	"no-export-subconfed": "65535:65283",
}

// community returns the plain spelling of a community of two parts, or a large one of three.
func (r *bgpReader) community(field, text string, parts int) string {
	fix := "write two numbers up to 65535, as in 64600:10"
	if parts == 3 {
		fix = "write three numbers up to 4294967295, as in 64600:1:10"
	}
	plain, ok := bgp.ParseCommunity(cmp.Or(wellKnownCommunities[text], text), parts == 3)
	if !ok {
		r.fail(field, fix, "%s is not a community", safetext.Quote(text))
	}
	return plain
}

func (r *bgpReader) readPolicies() {
	r.policies = map[string][]bgp.Statement{}
	for field, p := range boundedEntries(r.checker, "spec.policyDefinitions", r.spec.PolicyDefinitions) {
		if _, taken := r.policies[p.Name]; taken {
			r.fail(field+".name", "give each policy a name of its own", "the name %s is used twice", safetext.Quote(p.Name))
		}
		var statements []bgp.Statement
		for field, raw := range boundedEntries(r.checker, field+".statements", p.Statements) {
			s := r.actions(field+".actions", &raw.Actions)
			if r.conditions(&s, field+".conditions", &raw.Conditions) {
				statements = append(statements, s)
			}
		}
		r.policies[p.Name] = statements
	}
}

// conditions reads a statement's conditions into s, and reports whether any route can meet them.
func (r *bgpReader) conditions(s *bgp.Statement, field string, c *bgpv1.Conditions) bool {
	patterns := func(d definedSet) []string { return d.patterns }
	possible := []bool{
		readMatch(r, &s.Prefixes, field+".prefixSet", prefixSet, c.PrefixSet, func(d definedSet) []bgp.PrefixRange { return d.prefixes }),
		readMatch(r, &s.Neighbors, field+".neighborSet", neighborSet, c.NeighborSet, func(d definedSet) []netip.Prefix { return d.neighbors }),
		readMatch(r, &s.ASPaths, field+".asPathSet", asPathSet, c.AsPathSet, patterns),
		readMatch(r, &s.Communities, field+".communitySet", communitySet, c.CommunitySet, patterns),
	}
	if c.RpkiResult != "" {
		field += ".rpkiResult"
		possible = append(possible, r.oneOf(field, c.RpkiResult, "valid", "invalid", "not-found") == "not-found")
		r.warn(field, "remove it", "there is no RPKI server, so every route counts as not-found")
	}
	return !slices.Contains(possible, false)
}

// readMatch reads one condition on a defined set, and reports whether any route can meet it. No route
// matches an empty set, so with "invert" every route does.
func readMatch[T any](r *bgpReader, into **bgp.Match[T], field, kind string, raw *bgpv1.MatchSet, members func(definedSet) []T) bool {
	if raw == nil {
		return true
	}
	set, ok := r.sets[setName{kind, raw.Name}]
	if !ok {
		r.fail(field+".name", "add it to spec.definedSets, or correct the name", "there is no %s set %s", kind, safetext.Quote(raw.Name))
	}
	choices := []string{"any", "invert"}
	if kind == asPathSet || kind == communitySet {
		choices = append(choices, "all")
	}
	how := r.oneOf(field+".match", cmp.Or(raw.Match, "any"), choices...)
	m := &bgp.Match[T]{Members: members(set), All: how == "all", Invert: how == "invert"}
	if len(m.Members) == 0 {
		return m.Invert
	}
	*into = m
	return true
}

func (r *bgpReader) actions(field string, a *bgpv1.Actions) (s bgp.Statement) {
	switch verdict := bgp.Verdict(strings.ToLower(a.RouteAction)); verdict {
	case bgp.Accept, bgp.Reject:
		s.Verdict = verdict
	case "", "none":
	default:
		r.warn(field+".routeAction", "write accept, reject or none", "%s is not known, so the statement gives no verdict", safetext.Quote(a.RouteAction))
	}
	if c := a.Community; c != nil {
		s.CommunityOp = r.oneOf(field+".community.type", cmp.Or(c.Type, "add"), "add", "remove", "replace")
		for field, text := range boundedEntries(r.checker, field+".community.communities", c.Communities) {
			s.CommunityArgs = append(s.CommunityArgs, r.community(field, text, 2))
		}
	}
	if m := a.Med; m != nil {
		least := int64(0)
		s.AddMED = r.oneOf(field+".med.type", m.Type, "mod", "replace") == "mod"
		if s.AddMED {
			least = -math.MaxUint32
		}
		s.MED = new(r.inRange(field+".med.value", m.Value, least, math.MaxUint32))
	}
	if p := a.AsPrepend; p != nil {
		s.PrependASN = r.asn(field+".asPrepend.asn", p.Asn, 1)
		s.PrependCount = uint8(r.inRange(field+".asPrepend.repeat", p.Repeat, 0, math.MaxUint8))
		if p.Repeat == 0 {
			r.warn(field+".asPrepend.repeat", "set it to 1 or more", "it is 0, so nothing is prepended")
		}
	}
	s.LocalPref = uint32(r.inRange(field+".localPref", a.LocalPref, 0, math.MaxUint32-1))
	return s
}

func (r *bgpReader) applyPolicy(field string, a *bgpv1.ApplyPolicy) bgp.Policy {
	if a == nil {
		return bgp.Policy{}
	}
	return bgp.Policy{In: r.assignment(field+".importPolicy", a.ImportPolicy), Out: r.assignment(field+".exportPolicy", a.ExportPolicy)}
}

func (r *bgpReader) assignment(field string, a *bgpv1.PolicyAssignment) (f bgp.Filter) {
	if a == nil {
		return f
	}
	for field, name := range boundedEntries(r.checker, field+".policies", a.Policies) {
		statements, ok := r.policies[name]
		if !ok {
			r.fail(field, "add it to spec.policyDefinitions, or correct the name", "there is no policy %s", safetext.Quote(name))
		}
		f.Statements = append(f.Statements, statements...)
		if len(f.Statements) > maxList {
			r.fail(field, "list fewer", "the policies have more than %d statements in all", maxList)
			break
		}
	}
	f.RejectByDefault = bgp.Verdict(r.oneOf(field+".defaultAction", cmp.Or(a.DefaultAction, "accept"), "accept", "reject")) == bgp.Reject
	return f
}
