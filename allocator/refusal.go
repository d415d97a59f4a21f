package allocator

import (
	"errors"
	"fmt"

	"purelb/internal/model"
)

// Cause classes a refusal. It is the reason label of the metric that counts them.
type Cause string

// The classes of refusals. CauseUnavailable says that a Source has given neither a yes nor a no.
const (
	CauseExhausted   Cause = "exhausted"
	CausePorts       Cause = "port_conflict"
	CauseSharingKey  Cause = "sharing_key_conflict"
	CauseTraffic     Cause = "traffic_policy_conflict"
	CauseReserved    Cause = "reserved_address"
	CauseFamily      Cause = "family"
	CauseBadRequest  Cause = "invalid_request"
	CauseUnavailable Cause = "unavailable"
)

// Refusal says why a Service cannot have an address, and what to do.
type Refusal struct {
	Cause Cause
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

func refuse(why Cause, pool, format string, args ...any) error {
	return &Refusal{Cause: why, Pool: pool, Message: fmt.Sprintf(format, args...)}
}

// asRefusal returns nil for nil. An error that is no Refusal is the fault of the Service's request.
func asRefusal(err error) *Refusal {
	if r, ok := errors.AsType[*Refusal](err); ok || err == nil {
		return r
	}
	return &Refusal{Cause: CauseBadRequest, Message: err.Error()}
}

// awaitsSource reports whether err says that a Source has yet to give a yes or a no.
func awaitsSource(err error) bool { return err != nil && asRefusal(err).Cause == CauseUnavailable }
