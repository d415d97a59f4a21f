package manifest

import (
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

// The limits on input. The deepest CRDs in common bundles nest about 40 levels.
const (
	maxFileBytes  = 8 << 20
	maxTotalBytes = 32 << 20
	maxFiles      = 10_000
	maxDocuments  = 100_000
	maxDepth      = 100
	// maxObjectBytes is the most that the API server takes.
	maxObjectBytes = 3 << 20
	// maxAliasBytes bounds what aliases may add to one file. A value counts as
	// its text plus aliasValueCost, which bounds the number of values as well.
	maxAliasBytes  = 4 << 20
	aliasValueCost = 32
	// A parser needs some 200 bytes for a value, however short. So a document may have
	// freeValues, and one more for each bytesPerValue of its text.
	freeValues    = 20_000
	bytesPerValue = 10
)

// MaxProblems is how many problems are listed before the rest of the input is passed over.
const MaxProblems = 1000

// TooManyProblems ends a list of MaxProblems.
func TooManyProblems(file string) Problem {
	return ProblemAt(file, 0, fmt.Sprintf("there are %d problems, so the rest of the input is not checked", MaxProblems), "correct these first")
}

// tooDense estimates the number of values from the punctuation that starts each, before a parser builds them.
func tooDense(text string) bool {
	values := 0
	for _, mark := range []string{",", "[", "{", ": ", ":\n", ":\t", "- ", "-\n", "-\t", "? ", "?\n", "?\t"} {
		values += strings.Count(text, mark)
	}
	return values > freeValues+len(text)/bytesPerValue
}

// guard walks a document before kubectl's library reads it. It refuses what would take too much
// memory, and notes repeated keys, of which the library silently keeps the last.
type guard struct {
	aliasBudget *int
	lineOffset  int
	repeats     []Problem
}

func (g *guard) check(n *yaml.Node, field string, depth int, aliased bool) *Problem {
	line := n.Line + g.lineOffset
	if aliased {
		*g.aliasBudget -= aliasValueCost + len(n.Value) + len(n.HeadComment) + len(n.LineComment) + len(n.FootComment)
	}
	switch {
	case depth > maxDepth:
		return tooDeep(line)
	case *g.aliasBudget < 0:
		return lineProblem(line, fmt.Sprintf("aliases expand to more than the limit of %d MiB", maxAliasBytes>>20), "use fewer aliases of aliases")
	case len(g.repeats) > MaxProblems:
		return &g.repeats[0]
	case n.Kind == yaml.AliasNode:
		return g.check(n.Alias, field, depth, true)
	}
	firstLines := map[string]int{}
	for i, item := range n.Content {
		inner := field
		switch {
		case n.Kind == yaml.SequenceNode:
			inner = index(field, i)
		case i%2 == 1:
			inner = join(field, n.Content[i-1].Value)
		case target(item).Kind != yaml.ScalarNode: // "{{ x }}" parses as a mapping whose key is a mapping.
			p := template(line)
			p.Field = field
			return p
		case firstLines[item.Value] > 0 && item.Tag != "!!merge":
			p := lineProblem(item.Line+g.lineOffset, fmt.Sprintf("the key is repeated (first on line %d), so one value would be lost", firstLines[item.Value]),
				"remove one; in a list, start each item with a dash")
			p.Field = join(field, item.Value)
			g.repeats = append(g.repeats, *p)
		default:
			firstLines[item.Value] = item.Line + g.lineOffset
		}
		if problem := g.check(item, inner, depth+1, aliased); problem != nil {
			return problem
		}
	}
	return nil
}
