package ucloud

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/ucloud/ucloud-sdk-go/ucloud"
	"github.com/ucloud/ucloud-sdk-go/ucloud/auth"
	uerr "github.com/ucloud/ucloud-sdk-go/ucloud/error"
	sdklog "github.com/ucloud/ucloud-sdk-go/ucloud/log"
	"github.com/ucloud/ucloud-sdk-go/ucloud/request"
	"github.com/ucloud/ucloud-sdk-go/ucloud/response"
	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"purelb/internal/base/safetext"
	"purelb/internal/base/wake"
)

const (
	pageSize = 100
	// maxListed ends a listing that would never end.
	maxListed = 100_000
	maxReply  = 16 << 20
)

// gateway is the connection to the API that every pass shares.
type gateway struct {
	transport *http.Transport
	limiter   *rate.Limiter
	timing    timing
	log       *zap.Logger
	calls     *prometheus.CounterVec

	mu     sync.Mutex
	pause  time.Duration
	resume time.Time
}

func newGateway(t timing, log *zap.Logger, calls *prometheus.CounterVec) *gateway {
	return &gateway{
		// Idle connections are dropped early: a create sent on one that the
		// server has just closed would have an unknown outcome.
		transport: &http.Transport{
			DialContext:         (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
			IdleConnTimeout:     10 * time.Second,
			MaxIdleConnsPerHost: 2 * parallelAdds,
		},
		limiter: rate.NewLimiter(t.callRate, 10),
		timing:  t, log: log, calls: calls,
	}
}

// admit waits for our own rate limit, and for the pause that throttling caused.
func (g *gateway) admit(ctx context.Context) error {
	for {
		g.mu.Lock()
		left := time.Until(g.resume)
		g.mu.Unlock()
		if left <= 0 {
			// A leader's context checks its Lease in Err.
			return cmp.Or(g.limiter.Wait(ctx), ctx.Err())
		}
		if !wake.Sleep(ctx, left) {
			return ctx.Err()
		}
	}
}

// observe doubles the pause while the API throttles us, and ends it otherwise.
func (g *gateway) observe(throttled bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case time.Now().Before(g.resume): // This call left before the pause began.
	case throttled:
		g.pause = min(max(2*g.pause, g.timing.retry), 32*g.timing.retry)
		g.resume = time.Now().Add(g.pause)
	default:
		g.pause = 0
	}
}

// cloud calls the API with one set of settings.
type cloud struct {
	settings
	gateway *gateway
}

// call makes one call and never repeats it.
//
// It builds the SDK's Config itself, because ucloud.NewConfig points at the
// public endpoint. It uses the SDK's core client, because a product's client
// links every call of that product into the binary. A client per call is what
// lets a context reach the request.
func (c *cloud) call(ctx context.Context, action string, req request.Common, resp response.Common) error {
	if err := c.gateway.admit(ctx); err != nil {
		return &callError{action: action, text: "not sent: " + err.Error(), unsent: true}
	}
	ctx, cancel := context.WithTimeout(ctx, c.gateway.timing.call)
	defer cancel()
	sdk := ucloud.NewClient(
		&ucloud.Config{BaseUrl: c.endpoint, Region: c.region, ProjectId: c.project, UserAgent: "purelb", LogLevel: sdklog.PanicLevel},
		&auth.Credential{PublicKey: c.publicKey, PrivateKey: c.privateKey})
	sdk.SetTransport(roundTripper(func(r *http.Request) (*http.Response, error) {
		return exchange(c.gateway.transport, r.WithContext(ctx))
	}))
	err := c.explain(action, sdk.InvokeAction(action, sdk.SetupRequest(req), resp))

	throttled := codeOf(err) == codeThrottled
	c.gateway.observe(throttled)
	result, level := "ok", zap.DebugLevel
	if err != nil {
		result, level = "error", zap.InfoLevel
	}
	if throttled {
		result = "throttled"
	}
	c.gateway.calls.WithLabelValues(action, result).Inc()
	c.gateway.log.Log(level, "cloud call", zap.String("action", action), zap.String("request", c.clean(resp.GetRequestUUID())), zap.Error(err))
	return err
}

// write makes a call whose reply holds nothing of use.
func (c *cloud) write(ctx context.Context, action string, req request.Common) error {
	return c.call(ctx, action, req, new(response.CommonBase))
}

// explain turns an error of the SDK into a callError.
func (c *cloud) explain(action string, err error) error {
	if err == nil {
		return nil
	}
	e := &callError{action: action, text: err.Error()}
	if sdkErr, ok := errors.AsType[uerr.Error](err); ok {
		e.text, e.code = sdkErr.Message(), max(sdkErr.Code(), 0)
		if sdkErr.StatusCode() == http.StatusTooManyRequests {
			e.code = codeThrottled
		}
		if op, ok := errors.AsType[*net.OpError](sdkErr.OriginError()); ok {
			// The whole text has a local port, which would make each failure a new Event.
			e.text, e.unsent = op.Op+" "+c.endpoint+": "+op.Err.Error(), op.Op == "dial"
		}
	}
	e.text = c.clean(e.text)
	return e
}

// clean makes the cloud's text fit for a log or an Event.
func (c *cloud) clean(text string) string {
	return safetext.Excerpt(strings.ReplaceAll(text, c.privateKey, "[private key]"))
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// exchange stops two replies that the SDK would accept: a redirect, which would
// take a signed request to another host, and JSON with no RetCode, which would
// read as a successful and empty listing.
func exchange(transport http.RoundTripper, r *http.Request) (*http.Response, error) {
	resp, err := transport.RoundTrip(r)
	if err != nil || resp.StatusCode >= http.StatusBadRequest {
		return resp, err
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxReply+1))
	_ = resp.Body.Close() // The reply has been read.
	switch {
	case err != nil:
		return nil, err
	case resp.StatusCode != http.StatusOK:
		return nil, fmt.Errorf("unexpected HTTP status %d", resp.StatusCode)
	case len(body) > maxReply:
		return nil, fmt.Errorf("the reply is over %d bytes", maxReply)
	case !bytes.Contains(body, []byte(`"RetCode"`)):
		return nil, errors.New("the reply has no RetCode")
	}
	resp.Body = io.NopCloser(bytes.NewReader(body))
	return resp, nil
}

// listAll reads every page. No order is promised and pages shift when things
// come and go, so a listing counts only if the total stood still and that many
// distinct items came.
func listAll[T any](action string, id func(T) string, page func(action string, offset int) ([]T, int, error)) ([]T, error) {
	var all []T
	seen := map[string]bool{}
	for offset, expected := 0, 0; ; {
		items, total, err := page(action, offset)
		if err != nil {
			return nil, err
		}
		if offset == 0 {
			expected = total
		}
		for _, item := range items {
			if !seen[id(item)] {
				seen[id(item)] = true
				all = append(all, item)
			}
		}
		offset += len(items)
		switch {
		case total > maxListed:
			return nil, fmt.Errorf("%s: %d items are more than the %d that can be read", action, total, maxListed)
		case total == expected && len(all) >= total && (total > 0 || len(all) < pageSize):
			return all, nil
		case total != expected || len(items) == 0 || offset >= total:
			return nil, fmt.Errorf("%s: the list changed while it was read", action)
		}
	}
}

// createdID returns the ID from the reply to a create. A reply that claims success and names nothing is an error.
func createdID(action, id string, err error) (string, error) {
	if err == nil && id == "" {
		return "", &callError{action: action, text: "the reply has no ID"}
	}
	return id, err
}

// inBatches sends items size at a time. It halves a batch that the cloud
// rejects, so that one bad item holds back no other.
func inBatches[T any](items []T, size int, send func([]T) error) error {
	var errs []error
	for batches := slices.Collect(slices.Chunk(items, size)); len(batches) > 0; batches = batches[1:] {
		batch := batches[0]
		switch err := send(batch); {
		case nextWouldFail(err):
			return errors.Join(append(errs, err)...)
		case rejected(err) && len(batch) > 1:
			batches = append(batches, batch[:len(batch)/2], batch[len(batch)/2:])
		default:
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// nonZero returns nil for the zero value, which leaves a field out of a request, or removes it in a patch.
func nonZero[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}
