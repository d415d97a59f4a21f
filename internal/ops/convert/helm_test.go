package convert

import (
	"fmt"
	"strings"
	"testing"

	"purelb/internal/ops/manifest"
)

func TestAnOversizedServiceGroupInValuesIsRefused(t *testing.T) {
	documents, problems := manifest.Parse("values.yaml", []byte("serviceGroup:\n  spec:\n    netbox:\n      tenant: "+strings.Repeat("x", 3<<20)))
	if len(problems) > 0 {
		t.Fatal(problems)
	}
	r, _ := HelmValues(documents[0], nil)
	if len(r.Problems) != 1 || !strings.Contains(r.Problems[0].Message, "larger than the API server's limit") {
		t.Errorf("got %v", r.Problems)
	}
}

func TestValuesPastTheLimitAreRefused(t *testing.T) {
	for size, want := range map[int]string{maxHelmValues: "", maxHelmValues + 1: "have 20001 fields and list items, and the limit is 20000"} {
		documents, problems := manifest.Parse("values.yaml", []byte("lbnodeagent: {localint: eth1}\nlong:\n"+strings.Repeat("- something\n", size-3)))
		if len(problems) > 0 {
			t.Fatal(problems)
		}
		r, _ := HelmValues(documents[0], nil)
		if converted := r.Document.Has("lbnodeagent.localInterface"); converted != (want == "") || converted != (len(r.Problems) == 0) || !strings.Contains(fmt.Sprint(r.Problems), want) {
			t.Errorf("with %d values, converted is %t, and the problems are %v", size, converted, r.Problems)
		}
	}
}
