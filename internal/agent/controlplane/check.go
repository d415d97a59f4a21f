package controlplane

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"syscall"
	"time"

	"k8s.io/client-go/rest"

	"purelb/election"
	"purelb/internal/model/marks"
)

const (
	checkInterval = 400 * time.Millisecond
	checkTimeout  = time.Second
	// failingFor is how long checks must keep failing before the address moves. It is longer than one check
	// can take. It also lets the other servers fail first when all lose etcd, so that nothing moves then.
	failingFor = 1500 * time.Millisecond
	// recoveringFor is how long checks must pass again before this node takes the address from a living one.
	recoveringFor = 2 * time.Second
)

type result struct {
	// failure is empty if the check passed.
	failure string
	slow    bool
	// refused says that the server lives, but will not tell us whether it is ready.
	refused bool
}

// checker asks this machine's API server whether it is ready.
type checker struct {
	anonymous *http.Client
	// trusted sends our credentials, and only to a server whose certificate it has verified. It may be nil.
	trusted *http.Client
	// needsCredentials is set while the server refuses anonymous requests, and accepts ours.
	needsCredentials bool
}

// newChecker takes the agent's credentials, if it has any.
func newChecker(credentials *rest.Config) *checker {
	noRedirect := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	// Before the cluster exists there is no authority to verify with. The request carries no secret, and stays on this machine.
	// A handshake outlasts its request, so without a limit each check of a hung server would leave a connection behind.
	transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, TLSHandshakeTimeout: 3 * checkTimeout}
	c := &checker{anonymous: &http.Client{CheckRedirect: noRedirect, Transport: transport}}
	if credentials == nil || credentials.Insecure {
		return c
	}
	cfg := rest.CopyConfig(credentials)
	// Every API server's certificate has this name, and kubeadm's lack 127.0.0.1.
	cfg.ServerName, cfg.NextProtos, cfg.Dial, cfg.Proxy = "kubernetes.default.svc", []string{"http/1.1"}, nil, http.ProxyURL(nil)
	if transport, err := rest.TransportFor(cfg); err == nil { // The agent's own client has reported any error.
		c.trusted = &http.Client{CheckRedirect: noRedirect, Transport: transport}
	}
	return c
}

func (c *checker) check(ctx context.Context, port uint16) result {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	var anonymous result
	if !c.needsCredentials {
		anonymous, _ = ask(ctx, c.anonymous, port)
		if !anonymous.refused || c.trusted == nil {
			return anonymous
		}
	}
	r, answered := ask(ctx, c.trusted, port)
	neededCredentials := c.needsCredentials
	c.needsCredentials = answered && !r.refused || r.slow
	if !answered && !r.slow && !neededCredentials {
		return anonymous // The certificate or the credentials are at fault, and not the server's health.
	}
	return r
}

func ask(ctx context.Context, client *http.Client, port uint16) (r result, answered bool) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("https://127.0.0.1:%d/readyz", port), nil)
	var resp *http.Response
	if err == nil {
		resp, err = client.Do(req)
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return result{failure: fmt.Sprintf("/readyz gives no answer within %s", checkTimeout), slow: true}, false
	case errors.Is(err, syscall.ECONNREFUSED):
		return result{failure: fmt.Sprintf("nothing listens on 127.0.0.1:%d", port)}, false
	case err != nil:
		return result{failure: fmt.Sprintf("127.0.0.1:%d does not answer by HTTPS", port)}, false
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(resp.Body, 16<<10)) // The status is the answer.
	switch resp.StatusCode {
	case http.StatusOK:
	case http.StatusUnauthorized, http.StatusForbidden:
		r.refused = true
	default:
		r.failure = fmt.Sprintf("/readyz answers %d", resp.StatusCode)
		if _, rest, found := strings.Cut(string(body), "[-]"); found {
			name, _, _ := strings.Cut(rest, " ")
			r.failure += fmt.Sprintf(", because of its check %.40q", name)
		}
	}
	return r, true
}

// listensEverywhere reports whether a port is open on every address, as it must be to answer on ours. That tells a
// control node from a worker, on which RKE2 and Kubespray have a proxy that listens on 127.0.0.1 alone.
func listensEverywhere(ctx context.Context, port uint16) bool {
	otherLoopback := netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 2}), port)
	conn, err := (&net.Dialer{Timeout: checkTimeout}).DialContext(ctx, "tcp", otherLoopback.String())
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}

// verdict is what the checks so far come to. The zero value is that before the first.
type verdict struct {
	health election.Health
	// state and detail are for people.
	state  marks.APIServerState
	detail string

	failingSince, unreadyAt time.Time
}

// add takes in a check that ran from start to end. While the agent is stopping, a clear failure counts at once.
func (v *verdict) add(r result, start, end time.Time, stopping bool) {
	if r.failure == "" {
		v.failingSince, v.health, v.state, v.detail = time.Time{}, election.Ready, marks.APIServerReady, ""
		if r.refused {
			v.state = marks.APIServerAlive
		}
		if end.Sub(v.unreadyAt) < recoveringFor {
			v.health = election.Doubtful
		}
		return
	}
	first := v.failingSince.IsZero()
	if first {
		v.failingSince = start
	}
	v.health = election.Doubtful
	if !first && end.Sub(v.failingSince) >= failingFor || stopping && !r.slow || end.Sub(v.unreadyAt) < recoveringFor {
		v.health, v.state, v.detail, v.unreadyAt = election.Unready, marks.APIServerUnready, r.failure, end
	}
}
