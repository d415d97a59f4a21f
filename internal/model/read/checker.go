package read

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"purelb/internal/base"
	"purelb/internal/base/safetext"
	"purelb/internal/kube"

	"purelb/internal/model"
	"purelb/internal/model/marks"
)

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

// items ranges over a list with each entry's field path, unless the list is too long.
func items[T any](k *checker, field string, list []T) func(func(string, T) bool) {
	return func(yield func(string, T) bool) {
		if len(list) > maxBGPList {
			k.fail(field, "shorten it", "it has %d entries, and the limit is %d", len(list), maxBGPList)
			return
		}
		for i, item := range list {
			if !yield(fmt.Sprintf("%s[%d]", field, i), item) {
				return
			}
		}
	}
}

func (k *checker) inRange(field string, n, least, most int64) int64 {
	if n < least || n > most {
		k.fail(field, fmt.Sprintf("write a number from %d to %d", least, most), "%d is out of range", n)
	}
	return n
}

// selector matches nothing if spec has an error.
func (k *checker) selector(field string, spec *metav1.LabelSelector) labels.Selector {
	sel, err := metav1.LabelSelectorAsSelector(spec)
	if err != nil {
		k.fail(field, "use label keys and values, with the operators In, NotIn, Exists or DoesNotExist", "%s", safetext.Excerpt(err.Error()))
		return labels.Nothing()
	}
	return sel
}

func checkLinkName(name string) error {
	forbidden := func(r rune) bool { return r <= ' ' || strings.ContainsRune("/:%*\x7f", r) }
	if name == "" || name == "." || name == ".." || len(name) > 15 || strings.ContainsFunc(name, forbidden) {
		return base.Errorf("write the exact name that `ip link` shows, of 15 characters at most", "%s is not an interface name", safetext.Quote(name))
	}
	return nil
}

// selectors reads a list in which any one selector may match.
func (k *checker) selectors(field string, specs []metav1.LabelSelector) model.Selectors {
	var all model.Selectors
	for i := range specs {
		all = append(all, k.selector(fmt.Sprintf("%s[%d]", field, i), &specs[i]))
	}
	return all
}
