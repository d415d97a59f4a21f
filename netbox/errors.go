package netbox

import (
	"errors"
	"fmt"
)

// Reason is the class of a failure of a Pool's method. It is fit for use as
// the reason of a Kubernetes condition.
type Reason string

const (
	// Unreachable means that no valid answer came from NetBox's API. A write
	// may or may not have happened.
	Unreachable Reason = "Unreachable"
	// TokenRefused means that the token is missing, wrong or lacks a permission.
	TokenRefused Reason = "TokenRefused"
	// UnknownTenant means that NetBox has no tenant with the configured slug.
	UnknownTenant Reason = "UnknownTenant"
	// UnknownPrefix means that a configured prefix is missing or ambiguous.
	UnknownPrefix Reason = "UnknownPrefix"
	// PoolEmpty means that NetBox answered, and has no free address.
	PoolEmpty Reason = "PoolEmpty"
	// Rejected means that NetBox understood a request and did not carry it out.
	Rejected Reason = "Rejected"
	// NotFree means that a requested address cannot be had.
	NotFree Reason = "NotFree"
	// NotOurs means that the record of a held address is missing or someone else's.
	NotOurs Reason = "NotOurs"
)

// poolError is a failure of a Pool's method. Its text never holds the token.
type poolError struct {
	reason  Reason
	message string
	// status is the HTTP status if NetBox itself answered, and field is the
	// first key of that answer.
	status int
	field  string
}

func (e *poolError) Error() string { return e.message }

// ReasonOf returns the Reason of err, or "" if it does not come from a Pool.
func ReasonOf(err error) Reason {
	if e, ok := errors.AsType[*poolError](err); ok {
		return e.reason
	}
	return ""
}

func fail(reason Reason, format string, args ...any) *poolError {
	return &poolError{reason: reason, message: fmt.Sprintf(format, args...)}
}

// answered reports whether err is NetBox's own answer with that HTTP status.
func answered(err error, status int) bool {
	e, ok := errors.AsType[*poolError](err)
	return ok && e.status == status
}

// errChanged says that a record was no longer as it had been read, so nothing was written.
var errChanged = fail(Rejected, "records in NetBox keep changing between our reading and writing them")
