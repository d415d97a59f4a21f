package netbox

import (
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"purelb/test/netboxsim"
)

func TestURLSpellings(t *testing.T) {
	for _, base := range []string{"", "/netbox"} {
		s := newSim(t, netboxsim.V40)
		s.Configure(func(c *netboxsim.Settings) { c.BasePath = base })
		s.reserve(1)
		for _, tail := range []string{"", "/", "/api", "/api/"} {
			if err := s.pool("east", func(c *Config) { c.URL += base + tail }).Check(t.Context(), nil); err != nil {
				t.Errorf("%q: %v", base+tail, err)
			}
		}
	}
}

func TestBadConfig(t *testing.T) {
	for want, edit := range map[string]func(*Config){
		"url: it is not an http": func(c *Config) { c.URL = "netbox.example.com" },
		"https URL":              func(c *Config) { c.URL = "ftp://nb.example/" },
		"credentials":            func(c *Config) { c.URL = "https://me:hunter2@nb.example/" },
		"a query":                func(c *Config) { c.URL += "?token=hunter2" },
		`tenant: "Web Shop"`:     func(c *Config) { c.Tenant = "Web Shop" },
		`tenant: ""`:             func(c *Config) { c.Tenant = "" },
		`tenant: "null"`:         func(c *Config) { c.Tenant = "null" },
		`cluster ID "a/b"`:       func(c *Config) { c.Cluster = "a/b" },
		"no certificate":         func(c *Config) { c.CABundle = "hello" },
	} {
		cfg := Config{URL: "https://nb.example/", Tenant: "shop", Cluster: "east", Token: fixed("x")}
		edit(&cfg)
		if _, err := NewPool(cfg); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want an error with %s", err, want)
		}
	}
}

func TestTokenForms(t *testing.T) {
	s := newSim(t, netboxsim.V45)
	s.reserve(1)
	headers := make(chan string, 1)
	s.Intercept(func(r netboxsim.Request) netboxsim.Fault {
		if got := r.Header.Get("Accept-Encoding"); got != "identity" {
			t.Errorf("Accept-Encoding is %q", got)
		}
		headers <- r.Header.Get("Authorization")
		return netboxsim.Fault{}
	})
	for token, word := range map[string]string{netboxsim.Token: "Token ", netboxsim.TokenV2: "Bearer "} {
		for _, pasted := range []string{" ", "Bearer ", "Token  ", "bearer "} {
			must(t, s.pool("east", func(c *Config) { c.Token = fixed(pasted + token + "\n") }).Check(t.Context(), nil))
			if got := <-headers; got != word+token {
				t.Errorf("sent %q", got)
			}
		}
	}
	for _, source := range []func(context.Context) (string, error){
		fixed(""), fixed("two\nlines"), func(context.Context) (string, error) { return "", errors.New("no Secret") },
	} {
		wantReason(t, s.pool("east", func(c *Config) { c.Token = source }).Check(t.Context(), nil), TokenRefused)
	}
	if len(headers) > 0 {
		t.Error("a request went out without a usable token")
	}
}

func answer(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// No failure may read as an empty pool, or show the token.
func TestBadReplies(t *testing.T) {
	elsewhere := serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("followed a redirect") }))
	echo := fmt.Sprintf(`{"detail": "\u001b[2J bad header Token %s %s"}`, netboxsim.Token, strings.Repeat("x", 5000))
	for name, c := range map[string]struct {
		handler http.Handler
		want    Reason
	}{
		"login page":      {netboxsim.HTML(http.StatusOK), Unreachable},
		"wrong path":      {netboxsim.HTML(http.StatusNotFound), Unreachable},
		"gateway":         {netboxsim.HTML(http.StatusBadGateway), Unreachable},
		"proxy's login":   {netboxsim.HTML(http.StatusUnauthorized), TokenRefused},
		"hang-up":         {netboxsim.HangUp, Unreachable},
		"redirect":        {http.RedirectHandler(elsewhere+"/?"+netboxsim.Token, http.StatusTemporaryRedirect), Unreachable},
		"other JSON":      {answer(http.StatusOK, `{"ok": true}`), Unreachable},
		"rate limit":      {answer(http.StatusTooManyRequests, `{"detail": "slow down"}`), Unreachable},
		"huge":            {answer(http.StatusOK, `{"results": []}`+strings.Repeat(" ", maxReply)), Unreachable},
		"echoed token":    {answer(http.StatusForbidden, echo), TokenRefused},
		"site's own rule": {answer(http.StatusBadRequest, echo), Rejected},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSim(t, netboxsim.V40)
			s.always(netboxsim.Fault{Instead: c.handler})
			_, err := s.pool("east").Claim(t.Context(), Request{Service: web, Family: 4})
			wantReason(t, err, c.want)
			if text := fmt.Sprint(err); strings.Contains(text, netboxsim.Token) || len(text) > 600 {
				t.Errorf("unsafe message: %s", text)
			}
		})
	}
}

func TestTimeoutCoversTheBody(t *testing.T) {
	s := newSim(t, netboxsim.V40)
	s.always(netboxsim.Fault{Instead: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})})
	wantReason(t, s.pool("east", func(c *Config) { c.timeout = 50 * time.Millisecond }).Check(t.Context(), nil), Unreachable)
}

func TestCABundle(t *testing.T) {
	s := newSim(t, netboxsim.V46)
	s.reserve(1)
	server := httptest.NewUnstartedServer(s)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	s.url = server.URL
	if err := s.pool("east").Check(t.Context(), nil); ReasonOf(err) != Unreachable || !strings.Contains(err.Error(), "caBundle") {
		t.Errorf("without the CA: %v", err)
	}
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	must(t, s.pool("east", func(c *Config) { c.CABundle = string(ca) }).Check(t.Context(), nil))
}

func TestManyRecordsOverSmallPages(t *testing.T) {
	s := newSim(t, netboxsim.V40)
	elsewhere := serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("followed next") }))
	s.Configure(func(c *netboxsim.Settings) { c.MaxPageSize, c.NextHost = 37, elsewhere })
	for a, i := addr("10.0.0.1"), 0; i < 2500; a, i = a.Next(), i+1 {
		r := reserved(a.String() + "/16")
		r.Assigned = i < 2499
		s.Put(r)
	}
	mustClaim(t, s.pool("east"), Request{Service: web, Family: 4}, "10.0.9.196/16")
}

func TestEndlessListEnds(t *testing.T) {
	s := newSim(t, netboxsim.V40)
	s.always(netboxsim.Fault{Instead: answer(http.StatusOK, `{"next": "more", "results": [{}`+strings.Repeat(",{}", 999)+`]}`)})
	wantReason(t, s.pool("east").Check(t.Context(), nil), Rejected)
}
