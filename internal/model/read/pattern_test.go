package read

import (
	"fmt"
	"regexp/syntax"
	"runtime"
	"strings"
	"testing"

	"purelb/crds/purelbv2"
	"purelb/internal/model"
)

func TestStepsDoNotUnderestimateMuch(t *testing.T) {
	for _, text := range []string{"^eth[0-9]+$", "(a{30}){30}", "(a?){1,500}", "(a*|b+?){200,}", "^(1|22|333)(,| |$)", `\pL{5}`} {
		parsed, err := syntax.Parse(text, syntax.Perl)
		if err != nil {
			t.Fatal(err)
		}
		program, err := syntax.Compile(parsed.Simplify())
		if got := steps(parsed); err != nil || 2*got < len(program.Inst) {
			t.Errorf("%s counts as %d steps, and compiles to %d (%v)", text, got, len(program.Inst), err)
		}
	}
}

func TestASPathPatternsAreBounded(t *testing.T) {
	set := func(members string) string {
		return "definedSets: [{name: s, type: as-path, list: [" + members + "]}]\n"
	}
	list := func(n int, format string) (text string) {
		for i := range n {
			text += fmt.Sprintf(format, i+1) + ","
		}
		return text
	}
	used := func(peers int) string {
		return "policyDefinitions: [{name: p, statements: [{name: x, conditions: {asPathSet: {name: s}}, actions: {routeAction: reject}}]}]\n" +
			"neighbors: [" + list(peers, "{config: {neighborAddress: 192.0.2.%d, peerAsn: 1}, applyPolicy: {importPolicy: {policies: [p]}}}") + "]"
	}
	for spec, want := range map[string]string{
		set(list(1000, "'_%d_'")) + used(2):              "",
		set("'" + strings.Repeat("_{1000}", 4700) + "'"): "list[0]: the pattern has 32900 bytes, and the limit is 1024",
		set("'_{1000}'"):             `list[0]: "_{1000}" compiles to`,
		set(list(100, "'%d{1000}'")): "with this one, the AS path patterns compile to more than 100000",
		set("'1{1000}'") + used(50):  "spec.policyDefinitions: counted for each statement and peer",
	} {
		problems := buildBGP(bgpObject(t, spec)).Problems
		if got := model.Summary(problems); len(problems) != min(len(want), 1) || !strings.Contains(got, want) {
			t.Errorf("%.100s\ngave %q, want %q", spec, got, want)
		}
	}
}

func TestObjectsElsewhereAreNotRead(t *testing.T) {
	config := bgpObject(t, "definedSets: [{name: s, type: as-path, list: ['(']}]")
	config.Namespace = "team"
	objects := model.Objects{LBNodeAgents: decoded[purelbv2.LBNodeAgent](t, "metadata: {namespace: team, name: a}\nspec: {local: {localInterface: '('}}")}
	objects.BGPConfigurations = append(objects.BGPConfigurations, config)
	problems := Build(objects, model.Options{Namespace: "lb"}).Problems
	if len(problems) != 2 || problems[0].Reason != model.ReasonOutOfScope || problems[1].Reason != model.ReasonOutOfScope {
		t.Errorf("problems = %v", problems)
	}
}

func TestInterfacePatternsAreBoundedAndCompiledOnlyForUse(t *testing.T) {
	agents := func(n int, pattern string) (o model.Objects) {
		for i := range n {
			doc := fmt.Sprintf("metadata: {name: a%d}\nspec: {nodeSelector: {matchLabels: {node: a%d}}, local: {localInterface: '%s'}}", i, i, pattern)
			o.LBNodeAgents = append(o.LBNodeAgents, decoded[purelbv2.LBNodeAgent](t, doc)...)
		}
		return o
	}
	for pattern, want := range map[string]string{strings.Repeat("e", 1025): "1025 bytes", "a{1000}b{1000}": "the limit is 4000"} {
		if got := model.Summary(Build(agents(1, pattern), model.Options{}).Problems); !strings.Contains(got, want) {
			t.Errorf("%.40s gave %q, want %q", pattern, got, want)
		}
	}
	many := agents(500, "e{1000}")
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	cfg := Build(many, model.Options{})
	runtime.ReadMemStats(&after)
	// Compiling each would take over 100 MB.
	if used := after.TotalAlloc - before.TotalAlloc; used > 20<<20 || len(cfg.Problems) > 0 {
		t.Errorf("reading took %d bytes, with problems %v", used, cfg.Problems)
	}
	if !cfg.AgentFor(map[string]string{"node": "a7"}).LocalInterface.MatchString(strings.Repeat("e", 1000)) {
		t.Error("the pattern in force does not match")
	}
}
