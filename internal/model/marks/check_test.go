package marks

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestUnknownAnnotationsGetTheNearestSpelling(t *testing.T) {
	for _, tc := range []struct{ key, value, want string }{
		{"purelb.io/address", "192.0.2.1", `metadata.annotations.purelb.io/address: this annotation is not known, and has no effect; did you mean "purelb.io/addresses"?`},
		{"purelb.io/serviceGroup", "a", `did you mean "purelb.io/service-group"?`},
		{"purelb.io/colour", "a", "remove it, or use purelb.io/addresses, purelb.io/allow-shared-ip,"},
		{AnnotationNodeAffinity, "n3", `"n3" is not a known value; write "service-endpoints", or remove it`},
		{AnnotationNodeAffinity, "service-endpoint", `did you mean "service-endpoints"?`},
		{AnnotationMultiPool, "True", `did you mean "true"?`},
		{AnnotationReevaluate, "\x1b" + strings.Repeat("y", 250_000), `"\x1byyy`},
		{AnnotationMultiPool, "false", ""},
		{AnnotationNodeAffinity, "", ""},
		{AnnotationSharing, "anything", ""},
		{AnnotationAnnouncing + "IPv6", "n1,eth0,2001:db8::1", ""},
		{"purelb.io/allow-local", "true", ""},
		{"example.com/address", "a", ""},
	} {
		found := onService.check(map[string]string{tc.key: tc.value})
		if got := fmt.Sprint(found); len(found) != min(len(tc.want), 1) || !strings.Contains(got, tc.want) || len(got) > 400 {
			t.Errorf("%s: %.20q gives %.500s, want %s", tc.key, tc.value, got, tc.want)
		}
	}
	many := map[string]string{}
	for i := range 100 {
		many[fmt.Sprint(domain, i)] = ""
	}
	if n := len(CheckAnnotations("ServiceGroup", many)); n != maxMistakes {
		t.Errorf("100 unknown annotations give %d problems", n)
	}
}

// An annotation that is missing from the lists would be reported to its users as unknown.
func TestEveryAnnotationIsListed(t *testing.T) {
	declaration := regexp.MustCompile(`\bAnnotation\w+ += "(purelb\.io/[^"]*[^"-])"`)
	files, _ := filepath.Glob("*.go")
	count := 0
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range declaration.FindAllStringSubmatch(string(text), -1) {
			count++
			set := map[string]string{match[1]: ""}
			knows := func(kind string) bool { return len(CheckAnnotations(kind, set)) == 0 }
			if !slices.ContainsFunc([]string{"Service", "ServiceGroup", "Node", "IPAddressPool"}, knows) {
				t.Errorf("%s declares %s, which check.go does not list", file, match[1])
			}
		}
	}
	if count < len(onService.byUsers) {
		t.Errorf("found only %d declarations", count)
	}
}

func TestAnnotationsAreCheckedOnEveryKind(t *testing.T) {
	for _, tc := range []struct{ kind, key, value, want string }{
		{"Node", "purelb.io/drain", "true", "use purelb.io/drained"},
		{"Node", AnnotationDrained, "yes", `write "true" or "false"`},
		{"Node", AnnotationDrained, "true", ""},
		{"Node", AnnotationNodeAffinity, "n3", "it belongs on a Service"},
		{"Service", AnnotationDrained, "true", "it belongs on a Node"},
		{"IPAddressPool", AnnotationAutoAssign, "false", "it belongs on a ServiceGroup"},
		{"IPAddressPool", AnnotationPropagatedBy, "a/b/c", ""},
		{"LBNodeAgent", "purelb.io/interface", "eth0", "has no effect; remove it"},
	} {
		found := CheckAnnotations(tc.kind, map[string]string{tc.key: tc.value})
		if got := fmt.Sprint(found); len(found) != min(len(tc.want), 1) || !strings.Contains(got, tc.want) {
			t.Errorf("%s on a %s gives %s, want %s", tc.key, tc.kind, got, tc.want)
		}
	}
}

func TestSourceRangesThatNothingEnforcesAreNamed(t *testing.T) {
	svc := &corev1.Service{}
	svc.Annotations = map[string]string{corev1.AnnotationLoadBalancerSourceRangesKey: "192.0.2.0/24"}
	if got := fmt.Sprint(CheckService(svc)); !strings.Contains(got, "every client can connect") {
		t.Errorf("the annotation alone gives %s", got)
	}
	svc.Spec.LoadBalancerSourceRanges = []string{"192.0.2.0/24"}
	if got := CheckService(svc); len(got) > 0 {
		t.Errorf("the annotation beside the field gives %s", got)
	}
}
