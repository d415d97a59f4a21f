package convert

import (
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
