package model

import (
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"purelb/internal/base"
	"purelb/internal/base/safetext"
	"purelb/internal/kube"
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

// checkSecretName never quotes the name, which may be the secret itself, pasted into the wrong field.
func checkSecretName(name, where string) error {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return base.Errorf("write the name of a Secret in "+where, "it is not a Secret's name")
	}
	return nil
}

// checker collects the problems of one object.
type checker struct {
	object   corev1.ObjectReference
	problems []Problem
	// ranges are those of a pool that could be read.
	ranges []Range
}

// newChecker starts with the field of obj that could not be decoded, if it has one.
func newChecker[T any](kind kube.Kind[T], obj *T) *checker {
	k := &checker{object: kind.Ref(obj)}
	if bad := kube.BadFieldOf(any(obj).(metav1.Object)); bad != nil {
		k.fail(bad.Field, bad.Fix, "%s", bad.Message)
	}
	return k
}

func (k *checker) report(reason, field string, err error) {
	bad := &base.Problem{Message: err.Error(), Fix: "correct the value"}
	errors.As(err, &bad)
	k.problems = append(k.problems, Problem{k.object, reason, bad.At(field), reason == ReasonNoEffect})
}

// check records err, if any, and reports whether there was none.
func (k *checker) check(field string, err error) bool {
	if err != nil {
		k.report(ReasonInvalid, field, err)
	}
	return err == nil
}

func (k *checker) fail(field, fix, format string, args ...any) {
	k.report(ReasonInvalid, field, base.Errorf(fix, format, args...))
}

func (k *checker) warn(field, fix, format string, args ...any) {
	k.report(ReasonNoEffect, field, base.Errorf(fix, format, args...))
}

// inNamespace reports whether the object is in the one namespace where its kind counts. An object
// from a file may have none yet.
func (k *checker) inNamespace(namespace, what string) bool {
	if k.object.Namespace == namespace || k.object.Namespace == "" {
		return true
	}
	k.report(ReasonOutOfScope, "metadata.namespace", base.Errorf("create it in "+safetext.Quote(namespace),
		"%s counts only in namespace %q, and this one is in %q", what, namespace, k.object.Namespace))
	return false
}

func (k *checker) ok() bool { return FirstError(k.problems) == nil }
