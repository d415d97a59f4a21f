package metallbconfig

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync/atomic"
	"testing"

	"go.uber.org/zap"
	"k8s.io/client-go/rest"

	"purelb/internal/kube"
)

// A rename meets targets that the end-to-end tests do not have: one with MetalLB's webhook, one that
// fails writes, and one with an older CRD. A scripted server stands in for them.
func TestRenameOnADifficultTarget(t *testing.T) {
	const spec = `{"addresses":["192.0.2.0/28"],"serviceAllocation":{"priority":1}}`
	refusal := func(message string) string {
		return fmt.Sprintf(`{"kind":"Status","apiVersion":"v1","status":"Failure","code":400,"message":%q}`, message)
	}
	for name, tc := range map[string]struct {
		code         int
		answer, want string
		prunes       bool
		// theirs is the name and range of someone else's pool.
		theirs string
		// onlyTheseAddresses makes the target accept the pool with other addresses.
		onlyTheseAddresses bool
	}{
		"the old pool is in the way":    {http.StatusBadRequest, refusal("denied the request: CIDR is taken"), "is taken", true, "far 10.0.0.0/8", true},
		"another pool is in the way":    {http.StatusBadRequest, refusal("denied the request: CIDR overlaps with another"), "overlaps", false, "near 192.0.2.9/32", true},
		"a policy speaks of an overlap": {http.StatusBadRequest, refusal("denied the request: the name overlaps a team's"), "overlaps", false, "far 10.0.0.0/8", false},
		"the server fails for a moment": {http.StatusInternalServerError, "", "cannot write", false, "far 10.0.0.0/8", true},
		"the new name is taken":         {http.StatusCreated, "", "was not created for this MetalLBConfig", false, "new 10.0.0.0/8", true},
		"the write fails":               {http.StatusBadRequest, refusal("no room"), "cannot write IPAddressPool metallb-system/new: no room", false, "far 10.0.0.0/8", false},
		"the CRD drops a field":         {http.StatusCreated, `{"spec":{"addresses":["192.0.2.0/28"]}}`, "update its CRD", false, "far 10.0.0.0/8", true},
	} {
		var pruned atomic.Bool
		theirName, theirRange, _ := strings.Cut(tc.theirs, " ")
		theirs := testPool(theirName, "", fmt.Sprintf(`{"addresses":[%q]}`, theirRange), nil)
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			body, _ := io.ReadAll(r.Body)
			switch {
			case tc.onlyTheseAddresses && r.URL.Query().Has("dryRun") && !strings.Contains(string(body), "192.0.2."):
				_, _ = w.Write(body)
			case r.Method == http.MethodPost:
				w.WriteHeader(tc.code)
				fmt.Fprint(w, tc.answer)
			case r.Method == http.MethodDelete:
				pruned.Store(path.Base(r.URL.Path) == "old")
			case path.Base(r.URL.Path) == "ipaddresspools":
				_ = json.NewEncoder(w).Encode(map[string][]*object{"items": {nil, testPool("old", us, spec, nil), theirs}})
			default:
				http.NotFound(w, r)
			}
		}))
		client, err := kube.NewClient(&rest.Config{Host: server.URL}, zap.NewNop())
		if err != nil {
			t.Fatal(err)
		}
		_, err = (&target{client: client}).sync(t.Context(), []*object{testPool("new", us, spec, nil)}, us)
		if err == nil || !strings.Contains(err.Error(), tc.want) || pruned.Load() != tc.prunes {
			t.Errorf("%s: got %v and pruned = %t, want %q and %t", name, err, pruned.Load(), tc.want, tc.prunes)
		}
		server.Close()
	}
}
