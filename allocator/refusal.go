package allocator

import (
	"errors"
	"fmt"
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

// refusal says why a Service cannot have an address, and what to do.
type refusal struct {
	cause cause
	// pool is empty if no pool was chosen.
	pool    string
	message string
	// quiet marks a wait that is not worth an Event.
	quiet bool
}

func (r *refusal) Error() string { return r.message }

func refuse(why cause, pool, format string, args ...any) error {
	return &refusal{cause: why, pool: pool, message: fmt.Sprintf(format, args...)}
}

func asRefusal(err error) *refusal {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r
	}
	return &refusal{cause: causeBadRequest, message: err.Error()}
}
