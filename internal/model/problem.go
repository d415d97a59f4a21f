package model

import (
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/base"
	"purelb/internal/base/safetext"
)

// Reasons for a Problem, as status conditions show them.
const (
	ReasonInvalid  = "Invalid"
	ReasonConflict = "Conflict"
	// ReasonOutOfScope marks an object that counts only in another namespace.
	ReasonOutOfScope = "OutOfScope"
	// ReasonNoEffect marks a warning.
	ReasonNoEffect = "NoEffect"
)

// Problem is something wrong with one field of one object.
type Problem struct {
	Object corev1.ObjectReference
	Reason string
	base.Problem
	// Warning is set if the object is in force all the same.
	Warning bool
}

// Reasonf returns a Problem whose message says it all, for an Event or a condition.
func Reasonf(reason, format string, args ...any) Problem {
	return Problem{Reason: reason, Problem: base.Problemf("", format, args...)}
}

// Describe names an object in a message, as in "ServiceGroup purelb-system/default".
func Describe(object corev1.ObjectReference) string {
	return object.Kind + " " + strings.TrimPrefix(object.Namespace+"/"+object.Name, "/")
}

// Summary joins problems into one message for a condition or an Event, errors first.
func Summary(problems []Problem) string {
	var errs, warnings []string
	for _, p := range problems {
		if p.Warning {
			warnings = append(warnings, p.String())
		} else {
			errs = append(errs, p.String())
		}
	}
	return safetext.Clip(strings.Join(append(errs, warnings...), ". "), 4096)
}

// FirstError returns the first problem that is no warning, or nil.
func FirstError(problems []Problem) *Problem {
	if i := slices.IndexFunc(problems, func(p Problem) bool { return !p.Warning }); i >= 0 {
		return &problems[i]
	}
	return nil
}

// NewProblem reports err as the problem of one field. If err holds no *base.Problem, it gets a general fix.
func NewProblem(object corev1.ObjectReference, reason, field string, err error) Problem {
	bad := &base.Problem{Message: err.Error(), Fix: "correct the value"}
	errors.As(err, &bad)
	return Problem{object, reason, bad.At(field), reason == ReasonNoEffect}
}

// Warningf returns a Problem that leaves its object in force.
func Warningf(object corev1.ObjectReference, reason, field, fix, format string, args ...any) Problem {
	return Problem{object, reason, base.Problemf(fix, format, args...).At(field), true}
}
