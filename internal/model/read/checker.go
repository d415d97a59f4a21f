package read

import (
	"fmt"
	"iter"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/base"
	"purelb/internal/base/safetext"
	"purelb/internal/kube"
	"purelb/internal/model"
	"purelb/internal/model/marks"
)

// maxList bounds every list in a BGPConfiguration, and a pool's ports, since some checks compare all pairs.
const maxList = 1000

// checker collects the problems of one object.
type checker struct {
	object   corev1.ObjectReference
	problems []model.Problem
	// ranges are those of a pool that could be read.
	ranges []model.Range
}

// newChecker starts with the field of obj that could not be decoded, if it has one, and its unknown annotations.
func newChecker[T any](kind kube.Kind[T], obj *T) *checker {
	k := &checker{object: kind.Ref(obj)}
	if bad := kube.BadFieldOf(metaOf(obj)); bad != nil {
		k.fail(bad.Field, bad.Fix, "%s", bad.Message)
	}
	for _, mistake := range marks.CheckAnnotations(k.object.Kind, metaOf(obj).GetAnnotations()) {
		k.report(model.ReasonNoEffect, mistake.Field, &mistake)
	}
	return k
}

func (k *checker) report(reason, field string, err error) {
	k.problems = append(k.problems, model.NewProblem(k.object, reason, field, err))
}

// check records err, if any, and reports whether there was none.
func (k *checker) check(field string, err error) bool {
	if err != nil {
		k.report(model.ReasonInvalid, field, err)
	}
	return err == nil
}

func (k *checker) fail(field, fix, format string, args ...any) {
	k.report(model.ReasonInvalid, field, base.Errorf(fix, format, args...))
}

func (k *checker) warn(field, fix, format string, args ...any) {
	k.report(model.ReasonNoEffect, field, base.Errorf(fix, format, args...))
}

// inNamespace reports whether the object is in the one namespace where its kind counts. An object
// from a file may have none yet. The spec of an object elsewhere should not be read: anybody who has a
// namespace could make every node work on it.
func (k *checker) inNamespace(namespace, what string) bool {
	if k.object.Namespace == namespace || k.object.Namespace == "" {
		return true
	}
	k.report(model.ReasonOutOfScope, "metadata.namespace", base.Errorf("create it in "+safetext.Quote(namespace),
		"%s counts only in namespace %q, and this one is in %q", what, namespace, k.object.Namespace))
	return false
}

func (k *checker) ok() bool { return model.FirstError(k.problems) == nil }

// quiet returns a checker of the same object whose problems nobody collects, for its last good version.
func (k *checker) quiet() *checker { return &checker{object: k.object} }

// readValid returns what read makes of spec, or nil if spec is nil or the object has an error.
func readValid[Spec, T any](k *checker, spec *Spec, read func(*checker, *Spec) *T) *T {
	if spec == nil {
		return nil
	}
	if result := read(k, spec); k.ok() {
		return result
	}
	return nil
}

// entries ranges over a list with each entry's field path.
func entries[T any](field string, list []T) iter.Seq2[string, T] {
	return func(yield func(string, T) bool) {
		for i, item := range list {
			if !yield(fmt.Sprintf("%s[%d]", field, i), item) {
				return
			}
		}
	}
}

// boundedEntries is entries, but it refuses a list that has more than maxList.
func boundedEntries[T any](k *checker, field string, list []T) iter.Seq2[string, T] {
	if !k.fits(field, "shorten it", len(list), maxList) {
		list = nil
	}
	return entries(field, list)
}

// fits reports whether a list's length is within its limit.
func (k *checker) fits(field, fix string, length, limit int) bool {
	if length > limit {
		k.fail(field, fix, "it has %d entries, and the limit is %d", length, limit)
	}
	return length <= limit
}
