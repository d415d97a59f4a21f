package ucloud

import (
	"errors"
	"fmt"
	"slices"
)

// The API's RetCodes.
const (
	codeThrottled = 153
	codeNoBalance = 4018
	codeNoCredit  = 4057
	codePortInUse = 4107
	codeIsBackend = 4109
	codeQuota     = 4207
	// Codes below firstRejection are faults of the API's gateway. No ALB code is published,
	// so any code from here up may be about one parameter.
	firstRejection = 200
)

// accountCodes refuse every call, whatever it asks.
var accountCodes = []int{292, 294, 299}

// goneCodes say that a listener or a backend does not exist, which is what a delete wants.
var goneCodes = []int{4088, 4143, 4093, 4148}

// refusedCodes are known to mean that a create did nothing. After any other
// code its outcome is unknown.
var refusedCodes = []int{
	codeThrottled, 160, 161, 170, 171, 172, 292, 294, 299,
	codeNoBalance, codeNoCredit, codeQuota, 4002, 4011, 4114, 4993, 4997,
}

// callError is a failed call. Its text is safe to log and to put in an Event.
type callError struct {
	action, text string
	// code is the RetCode, or 0 if no answer came.
	code int
	// unsent means that the request never left.
	unsent bool
}

func (e *callError) Error() string {
	if e.code != 0 {
		return fmt.Sprintf("%s: code %d: %s", e.action, e.code, e.text)
	}
	return e.action + ": " + e.text
}

func codeOf(err error) int {
	if e, ok := errors.AsType[*callError](err); ok {
		return e.code
	}
	return 0
}

// didNothing reports whether a failed call is certain to have had no effect.
func didNothing(err error) bool {
	e, ok := errors.AsType[*callError](err)
	return ok && (e.unsent || slices.Contains(refusedCodes, e.code))
}

// rejected reports whether the cloud refused this call for what it asks, so that another call may succeed.
func rejected(err error) bool {
	code := codeOf(err)
	return code >= firstRejection && !slices.Contains(accountCodes, code)
}

// unavailable reports whether err holds a call that failed for a reason that any call would meet.
func unavailable(err error) bool {
	return slices.ContainsFunc(causes(err), func(cause error) bool { return is[*callError](cause) && !rejected(cause) })
}

func overQuota(err error) bool {
	return slices.ContainsFunc(causes(err), func(cause error) bool { return codeOf(cause) == codeQuota })
}

// nextWouldFail reports whether the next call of the same sort would fail too.
func nextWouldFail(err error) bool { return unavailable(err) || overQuota(err) }

// unlessGone drops the error of a delete whose object is already gone.
func unlessGone(err error) error {
	if slices.Contains(goneCodes, codeOf(err)) {
		return nil
	}
	return err
}
