package cli

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestVersionSaysWhyTheClusterIsMissing(t *testing.T) {
	out := runWithInput(t, "", "version", "-o", "json", "--kubeconfig", writeContexts(t), "--context", "typo")
	if out.err != nil || !json.Valid([]byte(out.stdout)) || !strings.Contains(out.stderr, `context "typo" does not exist`) {
		t.Errorf("got %+v", out)
	}
	if out := runWithInput(t, "", "version", "extra", "--client"); out.err != nil || !strings.Contains(out.stderr, `ignoring "extra"`) {
		t.Errorf("with an argument: %+v", out)
	}
}
