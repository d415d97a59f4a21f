package metallbconfig

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
)

const testToken = "s3cret-token"

func kubeconfig(cluster, user string) []byte {
	return fmt.Appendf(nil, `
apiVersion: v1
kind: Config
current-context: c
contexts: [{name: c, context: {cluster: target, user: admin}}]
clusters: [{name: target, cluster: {%s}}]
users: [{name: admin, user: {%s}}]
`, cluster, user)
}

func TestUntrustedConfigRefuses(t *testing.T) {
	const server, token = `server: "https://127.0.0.1:1"`, "token: " + testToken
	good := string(kubeconfig(server, token))
	for name, tc := range map[string]struct {
		data []byte
		want string
	}{
		"exec":          {kubeconfig(server, "exec: {command: helper, apiVersion: client.authentication.k8s.io/v1}"), "has exec"},
		"auth provider": {kubeconfig(server, "auth-provider: {name: oidc}"), "has auth-provider"},
		"token file":    {kubeconfig(server, "tokenFile: token.txt"), "has tokenFile"},
		"cert file":     {kubeconfig(server, "client-certificate: c.pem"), "has client-certificate,"},
		"key file":      {kubeconfig(server, "client-key: k.pem"), "has client-key,"},
		"CA file":       {kubeconfig(server+", certificate-authority: ca.pem", token), "has certificate-authority,"},
		"unused user":   {kubeconfig(server, token+"}}, {name: spare, user: {tokenFile: t"), `user "spare"`},
		"plain http":    {kubeconfig(`server: "http://127.0.0.1:1"`, token), "https"},
		"no server":     {kubeconfig("", token), "https"},
		"URL password":  {kubeconfig(`server: "https://a:`+testToken+`@127.0.0.1:1"`, token), "https"},
		"odd proxy":     {kubeconfig(server+`, proxy-url: "ftp://a:`+testToken+`@127.0.0.1:1"`, token), "proxy-url"},
		"no context":    {[]byte(strings.Replace(good, "current-context: c", "current-context: x", 1)), `current-context "x"`},
		"no user":       {[]byte(strings.Replace(good, "user: admin", "user: x", 1)), `names user "x"`},
		"not YAML":      {[]byte("token: [" + testToken), "not a kubeconfig"},
		"too long":      {[]byte(good + strings.Repeat("#", maxKubeconfigBytes)), "limit"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := untrustedConfig(tc.data)
			if err == nil || !strings.Contains(err.Error(), tc.want) {
				t.Fatalf("got %v, want an error with %q", err, tc.want)
			}
			if strings.Contains(err.Error(), testToken) {
				t.Errorf("the error shows a credential: %v", err)
			}
		})
	}
}

func TestUntrustedConfigTalksOnlyToItsServer(t *testing.T) {
	var strayed atomic.Bool
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/auth":
			_, _ = io.WriteString(w, r.Header.Get("Authorization"))
		case "/redirect":
			http.Redirect(w, r, "/elsewhere", http.StatusFound)
		case "/long":
			_, _ = w.Write(make([]byte, 2*maxResponseBytes))
		default:
			strayed.Store(true)
		}
	}))
	defer server.Close()
	cfg, err := untrustedConfig(kubeconfig(fmt.Sprintf("server: %q, insecure-skip-tls-verify: true", server.URL), "token: "+testToken))
	if err != nil {
		t.Fatal(err)
	}
	client, err := rest.HTTPClientFor(cfg)
	if err != nil {
		t.Fatal(err)
	}
	get := func(path string) (string, error) {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, cfg.Host+path, nil)
		if err != nil {
			return "", err
		}
		resp, err := client.Do(req)
		if err != nil {
			return "", err
		}
		defer func() { _ = resp.Body.Close() }()
		body, err := io.ReadAll(resp.Body)
		return string(body), err
	}
	if got, err := get("/auth"); err != nil || got != "Bearer "+testToken {
		t.Errorf("the server saw credentials %q, %v", got, err)
	}
	if _, err := get("/redirect"); err == nil || !strings.Contains(err.Error(), "redirect") || strayed.Load() {
		t.Errorf("a redirect gave %v, and was followed: %t", err, strayed.Load())
	}
	if _, err := get("/long"); err == nil || !strings.Contains(err.Error(), "limit") {
		t.Errorf("an overlong answer gave %v", err)
	}
}

func TestKubeconfigKeys(t *testing.T) {
	for key, found := range map[string]bool{"admin.conf": true, "value": true, "config": false} {
		_, err := kubeconfigIn(&corev1.Secret{Data: map[string][]byte{key: []byte("x")}})
		if (err == nil) != found {
			t.Errorf("key %q: got %v, want found = %t", key, err, found)
		}
	}
}
