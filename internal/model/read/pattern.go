package read

import (
	"regexp/syntax"
	"slices"
	"strings"

	"purelb/bgp"
	"purelb/internal/base"
	"purelb/internal/base/safetext"
	"purelb/internal/model"
)

// A short regular expression can compile to a huge program: "(a{30}){30}" has 900 steps. These limits are
// checked on the parsed pattern, before anything compiles it.
const (
	maxPatternBytes = 1024
	maxPatternSteps = 4000
	// maxASPathSteps bounds all the AS path patterns of one BGPConfiguration together.
	maxASPathSteps = 100_000
)

// patternSteps returns about how many steps a pattern compiles to. expression is the regular expression
// that text stands for. example is a good pattern, for the error.
func patternSteps(text, expression, what, example string) (int, error) {
	if len(text) > maxPatternBytes {
		return 0, base.Errorf("shorten it", "the pattern has %d bytes, and the limit is %d", len(text), maxPatternBytes)
	}
	parsed, err := syntax.Parse(expression, syntax.Perl)
	if err != nil || text == "" {
		return 0, base.Errorf("write "+example, "%s is not %s", safetext.Quote(text), what)
	}
	n := steps(parsed)
	if n > maxPatternSteps {
		return n, base.Errorf("use fewer or smaller repeats, such as + in place of {1,1000}",
			"%s compiles to %d steps, and the limit is %d", safetext.Quote(text), n, maxPatternSteps)
	}
	return n, nil
}

// steps cannot overflow: the parser refuses repeats that multiply to more than 1000.
func steps(re *syntax.Regexp) int {
	n := 1 + len(re.Rune)
	for _, sub := range re.Sub {
		n += steps(sub)
	}
	if re.Op == syntax.OpRepeat {
		n *= max(re.Min, re.Max, 1)
	}
	return n
}

// asPathPattern checks one member of an as-path set.
func (r *bgpReader) asPathPattern(field, text string) {
	if _, known := r.asPathSteps[text]; known || r.definedSteps > maxASPathSteps {
		return
	}
	// An underscore stands for a boundary between AS numbers.
	expression := strings.ReplaceAll(text, "_", "(^|[,{}() ]|$)")
	n, err := patternSteps(text, expression, "an AS path pattern", `a regular expression such as "^64700_"`)
	if !r.check(field, err) {
		return
	}
	r.asPathSteps[text] = n
	r.definedSteps += n
	if r.definedSteps > maxASPathSteps {
		r.fail(field, "use fewer or simpler patterns", "with this one, the AS path patterns compile to more than %d steps", maxASPathSteps)
	}
}

// checkASPathUse bounds what a speaker compiles: each pattern again for every statement and peer that uses it.
func (r *bgpReader) checkASPathUse(b *model.BGP) {
	if !r.ok() {
		return
	}
	policies := []bgp.Policy{b.Policy}
	for _, p := range b.Peers {
		policies = append(policies, p.Policy)
	}
	total := 0
	for _, policy := range policies {
		for _, s := range slices.Concat(policy.In.Statements, policy.Out.Statements) {
			if s.ASPaths == nil {
				continue
			}
			for _, text := range s.ASPaths.Members {
				total += r.asPathSteps[text]
			}
			if total > maxASPathSteps {
				r.fail("spec.policyDefinitions", "use fewer or simpler patterns, or apply the policy once in global.applyPolicy",
					"counted for each statement and peer that uses them, the AS path patterns compile to more than %d steps", maxASPathSteps)
				return
			}
		}
	}
}
