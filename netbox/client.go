package netbox

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"purelb/internal/base/safetext"
)

const (
	defaultTimeout = 10 * time.Second
	// maxReply is about ten times a full page of whole records.
	maxReply = 4 << 20
)

// client sends requests to one NetBox, and to nowhere else.
type client struct {
	base  url.URL // Ends in /api/.
	http  *http.Client
	token func(context.Context) (string, error)
	// skipsRanges is set while the server is older than 4.3, and so never offers an address in an IP range.
	skipsRanges bool
}

// newClient needs a Config without problems.
func newClient(cfg Config) *client {
	base := cfg.apiRoot()
	transport := &http.Transport{
		TLSClientConfig: &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: cfg.roots()},
		// A proxy that compresses a reply may change its ETag, and every conditional write would then fail.
		DisableCompression:     true,
		IdleConnTimeout:        30 * time.Second,
		MaxResponseHeaderBytes: 64 << 10,
	}
	// A proxy cannot read a TLS tunnel, but would see the token of a plain request.
	if base.Scheme == "https" {
		transport.Proxy = http.ProxyFromEnvironment
	}
	return &client{base: *base, token: cfg.Token, http: &http.Client{
		Transport: transport,
		Timeout:   cmp.Or(cfg.timeout, defaultTimeout),
		// A redirect would carry the token elsewhere, and turn a write into a GET.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// call is one request. Its path is relative to /api/ and ends in a slash.
type call struct {
	method  string
	path    string
	query   url.Values
	body    *change
	ifMatch string
}

func (c *client) get(ctx context.Context, path string, query url.Values, out any) error {
	_, err := c.do(ctx, call{method: http.MethodGet, path: path, query: query}, out)
	return err
}

// do sends r, decodes the reply into out unless that is nil, and returns the
// reply's ETag. Every error is a *poolError.
func (c *client) do(ctx context.Context, r call, out any) (string, error) {
	token, err := c.token(ctx)
	if err != nil {
		return "", fail(TokenRefused, "no NetBox token: %v", err)
	}
	token = strings.TrimSpace(token)
	// NetBox's Copy button puts the scheme first.
	if scheme, rest, found := strings.Cut(token, " "); found && (strings.EqualFold(scheme, "Bearer") || strings.EqualFold(scheme, "Token")) {
		token = strings.TrimSpace(rest)
	}
	if token == "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", fail(TokenRefused, `the NetBox token is empty or holds a space or a control character: copy it from NetBox again`)
	}
	where := r.method + " " + c.base.String() + r.path
	resp, err := c.send(ctx, r, token)
	if err != nil {
		return "", fail(Unreachable, "%s: %s", where, quotable(describe(err), token))
	}
	// Whatever we later quote from a reply, it cannot be the token.
	resp.body = []byte(redact(string(resp.body), token))
	if resp.status/100 != 2 {
		return "", refusal(where, resp, token)
	}
	var major, minor int
	_, err = fmt.Sscanf(resp.header.Get("API-Version"), "%d.%d", &major, &minor)
	c.skipsRanges = err == nil && major*100+minor < 403
	if out == nil && resp.status != http.StatusNoContent || out != nil && json.Unmarshal(resp.body, out) != nil {
		return "", fail(Unreachable, "%s: the reply is not from NetBox's API: check url, and any proxy or login page in front of NetBox", where)
	}
	return resp.header.Get("ETag"), nil
}

type reply struct {
	status int
	header http.Header
	body   []byte
}

func (c *client) send(ctx context.Context, r call, token string) (reply, error) {
	var payload []byte
	if r.body != nil {
		payload, _ = json.Marshal(r.body) // Strings, numbers and a prefix always encode.
	}
	u := c.base
	u.Path, u.RawQuery = u.Path+r.path, r.query.Encode()
	// A bytes.Reader sets Content-Length, without which NetBox reads no body.
	req, err := http.NewRequestWithContext(ctx, r.method, u.String(), bytes.NewReader(payload))
	if err != nil {
		return reply{}, err
	}
	scheme := "Token "
	if strings.HasPrefix(token, "nbt_") {
		scheme = "Bearer "
	}
	req.Header.Set("Authorization", scheme+token)
	req.Header.Set("Accept", "application/json")
	req.Header.Set("Accept-Encoding", "identity")
	req.Header.Set("User-Agent", "purelb")
	if r.body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	if r.ifMatch != "" {
		req.Header.Set("If-Match", r.ifMatch)
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return reply{}, err
	}
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxReply+1))
	if err == nil && len(body) > maxReply {
		err = fmt.Errorf("the reply is larger than %d MiB", maxReply>>20)
	}
	return reply{resp.StatusCode, resp.Header, body}, err
}

// describe words a transport error, without the query that url.Error repeats.
func describe(err error) string {
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return "the server's certificate is signed by an unknown authority: put that authority in caBundle"
	}
	if u, ok := errors.AsType[*url.Error](err); ok {
		if u.Timeout() {
			return "no answer in time"
		}
		err = u.Err
	}
	// An OpError's text has our local port, which would make each failure look like a new one.
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err
	}
	return err.Error()
}

// refusal classifies a reply that is not a success. NetBox's texts vary by
// release and language, so only the status and the keys decide.
func refusal(where string, resp reply, token string) *poolError {
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(resp.body, &fields) // Anything else did not come from NetBox's API.
	status := resp.status
	text := fmt.Sprintf("%s: %d %s", where, status, http.StatusText(status))
	if len(fields) > 0 {
		text += " " + quotable(string(resp.body), token)
	}
	switch {
	case status/100 == 3:
		return fail(Unreachable, "%s to %q: redirects are not followed, so set url to NetBox's final address",
			text, quotable(resp.header.Get("Location"), token))
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return fail(TokenRefused, "%s: check the token, that it may write, and its permissions", text)
	case status >= 500 || status == http.StatusTooManyRequests:
		return fail(Unreachable, "%s", text)
	case len(fields) == 0:
		return fail(Unreachable, "%s: the reply is not from NetBox's API: check url", text)
	case status == http.StatusBadRequest && fields["tenant"] != nil:
		return fail(UnknownTenant, "%s: set tenant to the slug of one tenant that the token may view", text)
	}
	e := fail(Rejected, "%s", text)
	e.status, e.field = status, slices.Min(slices.Collect(maps.Keys(fields)))
	return e
}

// redact hides the secret part of token, which a proxy's error page may echo.
func redact(text, token string) string {
	secret := token[strings.LastIndexByte(token, '.')+1:]
	// Real secrets have 40 characters. Replacing a very short one would mangle replies.
	if len(secret) < 8 {
		return text
	}
	return strings.ReplaceAll(text, secret, "[token]")
}

// quotable makes text from the network safe for a log, a condition or an Event.
func quotable(text, token string) string { return safetext.Excerpt(redact(text, token)) }
