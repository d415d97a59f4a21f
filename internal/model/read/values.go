package read

import (
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"purelb/internal/base"
	"purelb/internal/base/safetext"
	"purelb/internal/model"
)

// This file checks the kinds of value that several dialects have.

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
	for field, spec := range entries(field, specs) {
		all = append(all, k.selector(field, &spec))
	}
	return all
}

func (k *checker) asn(field string, n, least int64) uint32 {
	return uint32(k.inRange(field, n, least, math.MaxUint32))
}

func (k *checker) ipAddress(field, text string) netip.Addr {
	addr, ok := base.ParseAddr(text)
	if k.check(field, base.CheckFilledIn(text)) && !ok {
		k.fail(field, "write an address without a mask, as in 192.0.2.1 or 2001:db8::1", "%s is not an IP address", safetext.Quote(text))
	}
	return addr.Unmap()
}

// device checks the name of an interface, which may be empty.
func (k *checker) device(field, name string) string {
	if name != "" {
		k.check(field, checkLinkName(name))
	}
	return name
}

// oneOf returns the choice that text spells, in any case.
func (k *checker) oneOf(field, text string, choices ...string) string {
	word := strings.ToLower(strings.TrimSpace(text))
	if !slices.Contains(choices, word) {
		k.fail(field, "write one of "+strings.Join(choices, ", "), "%s is not known", safetext.Quote(text))
	}
	return word
}

// sourceAddress reads the address from which a session is opened. It is invalid if any will do.
func (k *checker) sourceAddress(field, text string) netip.Addr {
	if addr := k.ipAddress(field, text); !addr.IsUnspecified() {
		return addr
	}
	return netip.Addr{}
}

// checkPassword never quotes the password.
func checkPassword(password string) error {
	if len(password) > model.MaxPassword {
		return base.Errorf("shorten it on both sides", "it has %d bytes, and TCP MD5 allows %d", len(password), model.MaxPassword)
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
