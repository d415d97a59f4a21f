package migrate

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"

	"go.uber.org/zap"
	"k8s.io/client-go/rest"

	"purelb/internal/kube"
)

func TestAHalfReadObjectIsNotConverted(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		items := ""
		if strings.HasSuffix(r.URL.Path, "/ipaddresspools") {
			items = `{"apiVersion":"metallb.io/v1beta1","kind":"IPAddressPool","metadata":{"namespace":"lb","name":"lan"},
				"spec":{"addresses":["192.0.2.0/28"],"autoAssign":"no"}}`
		}
		_, _ = io.WriteString(w, `{"items":[`+items+`]}`)
	}))
	defer server.Close()
	client, err := kube.NewClient(&rest.Config{Host: server.URL}, zap.NewNop())
	if err != nil {
		t.Fatal(err)
	}
	_, err = findMetalLB(t.Context(), client, Options{Namespace: "purelb-system", Subnets: []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}})
	const want = "IPAddressPool lb/lan: spec.autoAssign: this string is not valid here; write it as the manual shows for this field"
	if err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}
