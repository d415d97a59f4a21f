//go:build linux && system

package system

import (
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"

	"purelb/test/lab"
)

// apiAddress is the API server's floating address. Package controlplane tests it with real API servers.
var apiAddress = netip.MustParseAddr("192.168.1.10")

// imitateAPIServer makes a node pass for a control node, with a server that is always ready.
func imitateAPIServer(t *testing.T, n *lab.Node) {
	t.Helper()
	server := &httptest.Server{Listener: n.Listen(t, 6443), Config: &http.Server{Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})}}
	server.StartTLS()
	t.Cleanup(server.Close)
}
