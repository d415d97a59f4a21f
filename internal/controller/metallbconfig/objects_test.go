package metallbconfig

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
)

const (
	us    = "retail/shop/lb"
	rival = "retail/shop/gone"
	alien = "other/shop/lb"
)

func testPool(name, owner, spec string, labels map[string]string) *object {
	o := &object{
		TypeMeta:   metav1.TypeMeta{Kind: kindIPAddressPool},
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels},
		Spec:       json.RawMessage(spec),
	}
	if owner != "" {
		o.Annotations = map[string]string{ownerAnnotation: owner}
	}
	return o
}

func (p plan) String() string {
	var steps []string
	for verb, objects := range map[string][]*object{"write": p.write, "prune": p.prune, "taken": p.taken} {
		for _, o := range objects {
			steps = append(steps, verb+" "+o.Name)
		}
	}
	slices.Sort(steps)
	return fmt.Sprint(steps)
}

func TestDiff(t *testing.T) {
	const spec, edited = `{"addresses":["192.0.2.0/28"]}`, `{"addresses":["192.0.2.0/29"]}`
	const defaulted = `{"addresses":["192.0.2.0/28"],"autoAssign":true,"avoidBuggyIPs":false}`
	same := testPool("a", us, spec, nil)
	for name, tc := range map[string]struct {
		have []*object
		want string
	}{
		"missing":                     {nil, "[write a]"},
		"in step":                     {[]*object{same}, "[]"},
		"defaults are not drift":      {[]*object{testPool("a", us, defaulted, nil)}, "[]"},
		"edited spec":                 {[]*object{testPool("a", us, edited, nil)}, "[write a]"},
		"added label":                 {[]*object{testPool("a", us, spec, map[string]string{"x": "y"})}, "[write a]"},
		"dropped entry":               {[]*object{same, testPool("b", us, spec, nil)}, "[prune b]"},
		"a stranger has the name":     {[]*object{testPool("a", "", spec, nil)}, "[taken a]"},
		"another project has it":      {[]*object{testPool("a", alien, spec, nil)}, "[taken a]"},
		"a former config's, adopted":  {[]*object{testPool("a", rival, spec, nil)}, "[write a]"},
		"a former config's, not kept": {[]*object{same, testPool("b", rival, spec, nil), testPool("c", "", spec, nil)}, "[]"},
	} {
		if got := diff([]*object{same}, tc.have, us).String(); got != tc.want {
			t.Errorf("%s: got %s, want %s", name, got, tc.want)
		}
	}
}

func TestDiffConvergesAndSparesStrangers(t *testing.T) {
	pools := func(owners ...string) *rapid.Generator[[]*object] {
		return rapid.SliceOfDistinct(rapid.Custom(func(t *rapid.T) *object {
			return testPool(
				rapid.StringMatching("[a-e]").Draw(t, "name"),
				rapid.SampledFrom(owners).Draw(t, "owner"),
				rapid.SampledFrom([]string{`{}`, `{"autoAssign":true}`, `{"autoAssign":false}`}).Draw(t, "spec"),
				rapid.SampledFrom([]map[string]string{nil, {"tier": "public"}}).Draw(t, "labels"))
		}), func(o *object) string { return o.Name })
	}
	rapid.Check(t, func(t *rapid.T) {
		want, have := pools(us).Draw(t, "want"), pools(us, rival, alien, "").Draw(t, "have")
		p := diff(want, have, us)
		var after []*object
		for _, h := range have {
			named := func(o *object) bool { return o.Name == h.Name }
			written, pruned := slices.ContainsFunc(p.write, named), slices.ContainsFunc(p.prune, named)
			if (pruned && h.owner() != us) || (written && h.owner() != us && h.owner() != rival) {
				t.Fatalf("%s touches %s, which belongs to %q", p, h.Name, h.owner())
			}
			if !written && !pruned {
				after = append(after, h)
			}
		}
		if again := diff(want, append(after, p.write...), us); len(again.write)+len(again.prune) > 0 {
			t.Fatalf("after %s, a second pass does %s", p, again)
		}
	})
}
