package controlplane

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"

	"purelb/election"
)

func TestVerdict(t *testing.T) {
	// Each letter is a check: o passes, x is refused at once, and s times out. Each digit is the health after it.
	for name, tc := range map[string]struct {
		checks, want string
		stopping     bool
	}{
		"one slow check":          {checks: "osoo", want: "1011"},
		"slow checks, apart":      {checks: "sososo", want: "010101"},
		"a hang":                  {checks: "oss", want: "102"},
		"a death":                 {checks: "oxxxxx", want: "100002"},
		"a recovery":              {checks: "ssooooooo", want: "020000011"},
		"a relapse":               {checks: "ssoox", want: "02002"},
		"stopping with it":        {checks: "ox", want: "12", stopping: true},
		"stopping, and it's slow": {checks: "os", want: "10", stopping: true},
	} {
		var v verdict
		now, got := time.Unix(1000, 0), ""
		for _, check := range tc.checks {
			r, end := map[rune]result{'x': {failure: "refused"}, 's': {failure: "slow", slow: true}}[check], now
			if r.slow {
				end = now.Add(checkTimeout)
			}
			v.add(r, now, end, tc.stopping)
			got += map[election.Health]string{election.Doubtful: "0", election.Ready: "1", election.Unready: "2"}[v.health]
			now = now.Add(max(checkInterval, end.Sub(now)))
		}
		if got != tc.want {
			t.Errorf("%s: %s gives %s, want %s", name, tc.checks, got, tc.want)
		}
	}
}

func TestCredentialsGoOnlyToAVerifiedServer(t *testing.T) {
	newCert := func() (certPEM, keyPEM []byte) {
		certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey("kubernetes.default.svc", nil, nil)
		if err != nil {
			t.Fatal(err)
		}
		return certPEM, keyPEM
	}
	certPEM, keyPEM := newCert()
	another, _ := newCert()
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		t.Fatal(err)
	}
	var sawToken atomic.Bool
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		sawToken.Store(true)
		http.Error(w, "[+]ping ok\n[-]etcd failed: reason withheld", http.StatusInternalServerError)
	}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	server.StartTLS()
	defer server.Close()
	port := netip.MustParseAddrPort(server.Listener.Addr().String()).Port()
	for name, tc := range map[string]struct {
		tls     rest.TLSClientConfig
		trusted bool
	}{
		"its authority":     {rest.TLSClientConfig{CAData: certPEM}, true},
		"another authority": {rest.TLSClientConfig{CAData: another}, false},
		"no verification":   {rest.TLSClientConfig{Insecure: true}, false},
	} {
		sawToken.Store(false)
		r := result{slow: true}
		for r.slow { // On a busy machine. A checker remembers a slow check, so each try has a new one.
			r = newChecker(&rest.Config{Host: "https://192.0.2.1", BearerToken: "secret", TLSClientConfig: tc.tls}).check(t.Context(), port)
		}
		if sawToken.Load() != tc.trusted || r.refused == tc.trusted || strings.Contains(r.failure, `"etcd"`) != tc.trusted {
			t.Errorf("%s: the token was sent: %v; the result is %+v", name, sawToken.Load(), r)
		}
	}
}

func TestAHungServerCostsFewConnections(t *testing.T) {
	hung, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer hung.Close()
	if r := newChecker(nil).check(t.Context(), netip.MustParseAddrPort(hung.Addr().String()).Port()); !r.slow {
		t.Errorf("the result is %+v", r)
	}
	conn, err := hung.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(20 * time.Second))
	if _, err := io.Copy(io.Discard, conn); err != nil {
		t.Errorf("the check's connection stays open: %v", err)
	}
}

func TestAStandInsSettingsComeFirst(t *testing.T) {
	pod, _ := Parse([]string{"192.0.2.1"}, []int{8443})
	agent, _ := Parse([]string{"192.0.2.2", "2001:db8::1"}, []int{6443, 8443})
	want, _ := Parse([]string{"192.0.2.1", "2001:db8::1"}, []int{8443, 6443})
	if got := pod.with(agent); !got.equal(want) || !pod.with(pod).equal(pod) || !(Settings{}).with(agent).equal(agent) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestParse(t *testing.T) {
	s, err := Parse([]string{" 192.0.2.1", "::ffff:192.0.2.1", "", "2001:db8::1"}, nil)
	if want := "--control-plane-address=192.0.2.1 --control-plane-address=2001:db8::1 --control-plane-port=6443"; err != nil || strings.Join(s.Flags(), " ") != want {
		t.Errorf("got %v, %v; want %s", s.Flags(), err, want)
	}
	for _, bad := range []string{"api.example", "192.0.2.1:6443", "127.0.0.1", "0.0.0.0", "224.0.0.1", "fe80::1%eth0"} {
		if _, err := Parse([]string{bad}, nil); err == nil || !strings.Contains(err.Error(), bad) {
			t.Errorf("%s gives %v", bad, err)
		}
	}
	if _, err := Parse(nil, []int{6443}); err == nil {
		t.Error("a port without an address is accepted")
	}
	if _, err := Parse([]string{"192.0.2.1"}, []int{65536}); err == nil {
		t.Error("port 65536 is accepted")
	}
}
