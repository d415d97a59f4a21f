package ucloud

import (
	"errors"
	"fmt"
	"slices"
)

// Reasons of Events.
const (
	reasonCreated   = "CloudResourceCreated"
	reasonAdopted   = "CloudResourceAdopted"
	reasonDeleted   = "CloudResourceDeleted"
	reasonKept      = "CloudResourceKept"
	reasonReady     = "CloudAddressAssigned"
	reasonWaiting   = "CloudWaiting"
	reasonLost      = "CloudResourceLost"
	reasonRefused   = "CloudServiceRefused"
	reasonIgnored   = "CloudSettingIgnored"
	reasonImmutable = "CloudSettingImmutable"
	reasonNoHost    = "CloudNodeUnknown"
	reasonFailed    = "CloudSyncFailed"
	reasonExposed   = "CloudServiceExposed"
)

// faultReasons are those of the warnings that say that a Service is not served as it asks, the gravest first.
var faultReasons = []string{reasonExposed, reasonRefused, reasonFailed, reasonNoHost, reasonWaiting}

// event is an Event about the Service of a pass.
type event struct{ reason, message string }

// warnings is a list of events without repeats.
type warnings []event

func (w *warnings) warn(reason, format string, args ...any) {
	if e := (event{reason, fmt.Sprintf(format, args...)}); !slices.Contains(*w, e) {
		*w = append(*w, e)
	}
}

// ignore warns that these annotations have no effect, if s has them.
func (w *warnings) ignore(s *spec, why string, names ...string) {
	for _, name := range names {
		if s.has(name) {
			w.warn(reasonIgnored, "%s has no effect: %s", s.quote(name), why)
		}
	}
}

// refusal is an error that only the user can mend. The pass makes no change
// for it, and a load balancer that already serves the Service keeps doing so.
type refusal string

func (r refusal) Error() string { return string(r) }

func refuse(format string, args ...any) error { return refusal(fmt.Sprintf(format, args...)) }

// waiting ends a pass that can go on only once the cloud has caught up.
type waiting string

func (w waiting) Error() string { return string(w) }

func wait(format string, args ...any) error { return waiting(fmt.Sprintf(format, args...)) }

// is reports whether err holds an error of type E.
func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// causes flattens joined errors.
func causes(err error) (all []error) {
	joined, ok := err.(interface{ Unwrap() []error })
	switch {
	case ok:
		for _, e := range joined.Unwrap() {
			all = append(all, causes(e)...)
		}
	case err != nil:
		all = []error{err}
	}
	return all
}

// wrap says what was being done when err happened. It returns nil if err is nil.
func wrap(err error, format string, args ...any) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", fmt.Sprintf(format, args...), err)
}
