package allocator

import (
	"errors"
	"fmt"

	"purelb/internal/model"
)

// cause classes a refusal. It is the reason label of the metric that counts them.
type cause string

const (
	causeExhausted   cause = "exhausted"
	causePorts       cause = "port_conflict"
	causeSharingKey  cause = "sharing_key_conflict"
	causeTraffic     cause = "traffic_policy_conflict"
	causeReserved    cause = "reserved_address"
	causeFamily      cause = "family"
	causeBadRequest  cause = "invalid_request"
	causeUnavailable cause = "unavailable"
)

// Refusal says why a Service cannot have an address, and what to do.
type Refusal struct {
	Cause cause
	// Pool is empty if no pool was chosen.
	Pool    string
	Message string
	// Quiet marks a wait that is not worth an Event.
	Quiet bool
	// taken is set if all that stands in the way is another Service that has the address.
	taken bool
}

func (r *Refusal) Error() string { return r.Message }

// Problem returns the Refusal as it is reported.
func (r *Refusal) Problem() model.Problem { return model.Reasonf(ReasonFailed, "%s", r.Message) }

func refuse(why cause, pool, format string, args ...any) error {
	return &Refusal{Cause: why, Pool: pool, Message: fmt.Sprintf(format, args...)}
}

func asRefusal(err error) *Refusal {
	if r, ok := errors.AsType[*Refusal](err); ok {
		return r
	}
	return &Refusal{Cause: causeBadRequest, Message: err.Error()}
}

// A Source wraps these in its errors, or returns ErrPending itself. Any other error of a Source means that it does not work.
var (
	// ErrPending says that the Source has not answered yet, and that nothing is wrong.
	ErrPending = errors.New("waiting for the pool's IPAM")
	// ErrExhausted says that the Source has no free address.
	ErrExhausted = errors.New("no free address")
	// ErrNotFree says that the address that was asked for is someone else's.
	ErrNotFree = errors.New("the address is not free")
)

// sourceRefusal turns the error of a pool's Source into a Refusal.
func sourceRefusal(pool string, err error) *Refusal {
	r := &Refusal{Cause: causeUnavailable, Pool: pool, Message: fmt.Sprintf("pool %q: %v", pool, err), Quiet: errors.Is(err, ErrPending)}
	if errors.Is(err, ErrExhausted) {
		r.Cause = causeExhausted
	} else if errors.Is(err, ErrNotFree) {
		r.Cause = causeReserved
	}
	return r
}

// awaitsSource reports whether err says that a Source has yet to give a yes or a no.
func awaitsSource(err error) bool { return err != nil && asRefusal(err).Cause == causeUnavailable }
