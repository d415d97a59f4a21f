// Package ulbsim simulates the part of UCloud's API that the cloud back end
// uses, for tests. It follows the vendor's documents and SDK, and has never
// been compared with the real cloud. The binary does not link it.
//
// It shares no code with the back end or the SDK, so that it checks both.
package ulbsim

import (
	"crypto/sha1"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"
)

// The account that the simulator serves. The keys are the vendor's published samples.
const (
	PublicKey  = "ucloudsomeone@example.com1296235120854146120"
	PrivateKey = "46f09bb9fab4f12dfc160dae12273d5332b5debe"
	Region     = "cn-bj2"
	Project    = "org-sim"
	VPC        = "uvnet-sim"
	Subnet     = "subnet-sim"
	ClusterID  = "uk8s-sim"
)

// Settings returns the uk8sconfig keys for a simulator that is served at endpoint.
func Settings(endpoint string) map[string]string {
	return map[string]string{
		"UCLOUD_ACCESS_PUBKEY": PublicKey, "UCLOUD_ACCESS_PRIKEY": PrivateKey, "UCLOUD_API_ENDPOINT": endpoint,
		"UCLOUD_PROJECT_ID": Project, "UCLOUD_REGION_ID": Region, "UCLOUD_VPC_ID": VPC, "UCLOUD_SUBNET_ID": Subnet,
		"UCLOUD_UK8S_CLUSTER_ID": ClusterID,
	}
}

// Call is one request that was correctly signed.
type Call struct {
	Action string
	Params url.Values
}

// Writes reports whether the call asks for a change.
func (c Call) Writes() bool { return !strings.HasPrefix(c.Action, "Describe") }

// Fault says what goes wrong with a call. The zero value is nothing.
type Fault struct {
	// Hold delays the call until the channel is closed. It acts even if the client has left.
	Hold <-chan struct{}
	// Code fails the call with this RetCode and Message, before it acts.
	Code    int
	Message string
	// Body is sent in place of the reply, and the call does not act.
	Body string
	// Drop lets the call act and then closes the connection.
	Drop bool
	// Late closes the connection, and lets the call act that much later by the Server's clock.
	Late time.Duration
}

// Server is the API, as an http.Handler.
type Server struct {
	mu     sync.Mutex
	cloud  Cloud
	calls  []Call
	faults func(Call) Fault
	late   []lateCall
}

type lateCall struct {
	Call
	due time.Time
}

// New returns an empty cloud that tells the time by now.
func New(now func() time.Time) *Server {
	return &Server{cloud: Cloud{now: now, PageLimit: 100, ULB7Quota: 5, EIPQuota: 200}}
}

// Console runs use with sole access to the cloud, to read or edit it as a user would.
func (s *Server) Console(use func(*Cloud)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.land()
	use(&s.cloud)
}

// Inject has choose pick the fault of every later call, one call at a time. Nil ends that.
func (s *Server) Inject(choose func(Call) Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = choose
}

// TakeCalls returns the calls since it was last called.
func (s *Server) TakeCalls() []Call {
	s.mu.Lock()
	defer s.mu.Unlock()
	calls := s.calls
	s.calls = nil
	return calls
}

// land lets the late calls that are due act.
func (s *Server) land() {
	s.late = slices.DeleteFunc(s.late, func(l lateCall) bool {
		due := !s.cloud.now().Before(l.due)
		if due {
			s.cloud.act(l.Call)
		}
		return due
	})
}

// Sign returns the signature of a request's parameters.
func Sign(params url.Values, privateKey string) string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(params)) {
		if name != "Signature" {
			text.WriteString(name + params.Get(name))
		}
	}
	sum := sha1.Sum([]byte(text.String() + privateKey))
	return hex.EncodeToString(sum[:])
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := r.ParseForm(); err != nil || r.Method != http.MethodPost {
		http.Error(w, "POST a form", http.StatusBadRequest)
		return
	}
	call := Call{Action: r.PostForm.Get("Action"), Params: r.PostForm}
	if refused := authorize(call.Params); refused != nil {
		_, _ = w.Write(encode(call, *refused)) // The client may have left.
		return
	}
	fault := s.admit(call)
	if fault.Hold != nil {
		<-fault.Hold
	}
	body := s.answer(call, fault)
	if fault.Drop || fault.Late > 0 {
		panic(http.ErrAbortHandler)
	}
	w.Header().Set("X-UCLOUD-REQUEST-UUID", call.Params.Get("Signature")[:16])
	_, _ = w.Write(body) // The client may have left.
}

func authorize(params url.Values) *reply {
	switch {
	case !params.Has("Signature"):
		return fail(170, "missing signature")
	case params.Get("PublicKey") != PublicKey:
		return fail(172, "no such user")
	case params.Get("Signature") != Sign(params, PrivateKey):
		return fail(171, "wrong signature")
	case params.Get("ProjectId") != Project:
		return fail(292, "no such project")
	case params.Get("Region") != Region:
		return fail(codeBadParam, "no such region")
	}
	return nil
}

func (s *Server) admit(call Call) Fault {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls = append(s.calls, call)
	if s.faults == nil {
		return Fault{}
	}
	return s.faults(call)
}

func (s *Server) answer(call Call, fault Fault) []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.land()
	switch {
	case fault.Body != "":
		return []byte(fault.Body)
	case fault.Code != 0:
		return encode(call, reply{RetCode: fault.Code, Message: fault.Message})
	case fault.Late > 0:
		s.late = append(s.late, lateCall{call, s.cloud.now().Add(fault.Late)})
		return nil
	}
	return encode(call, s.cloud.act(call))
}

func encode(call Call, r reply) []byte {
	r.Action = call.Action + "Response"
	body, err := json.Marshal(r)
	if err != nil {
		panic(fmt.Sprintf("encode the reply to %s: %v", call.Action, err))
	}
	return body
}
