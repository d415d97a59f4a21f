//go:build linux

package manual

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

// wantSame checks both ways: nothing is missing from the manual, and nothing in it is stale.
func wantSame(t *testing.T, inManual, inCode []string) {
	t.Helper()
	wantAll(t, "the manual", inManual, inCode)
	wantAll(t, "the code", inCode, inManual)
}

func TestMetrics(t *testing.T) {
	metric, code := regexp.MustCompile(`\b(?:purelb|k8gobgp)_[a-z][a-z0-9_]*[a-z0-9]\b`), readSource(t)
	wantSame(t, matches(metric, manual(t)), code.whole(metric))
}

func TestAnnotations(t *testing.T) {
	text, code := manual(t), readSource(t)

	key := regexp.MustCompile(`\b(?:bgp\.purelb|purelb|metallb)\.io/(?:[a-uw-z]|v[a-z])[-a-zA-Z0-9]+`) // Not an API version.
	keys := []string{"purelb.io/allow-local"}                                                          // PureLB's, which the manual says is not needed.
	for _, name := range code.whole(key) {
		if strings.HasSuffix(name, "-") {
			keys = append(keys, name+"IPv4", name+"IPv6")
		} else {
			keys = append(keys, name)
		}
	}
	for _, name := range code.metalLBKeys {
		keys = append(keys, "metallb.io/"+name)
	}
	wantSame(t, matches(key, text), keys)

	wantSame(t, defined(t, manual(t, "ucloud.md"), "Name"), code.cloudKeys)
	wantAll(t, "the code", code.cloudKeys, matches(regexp.MustCompile(`ucloud-load-balancer-([-a-z]+)`), text))
}

func TestReasons(t *testing.T) {
	text, code := manual(t), readSource(t)
	wantAll(t, "the manual", matches(regexp.MustCompile("`(\\w+)`"), text), code.reasons)
	listed := slices.DeleteFunc(defined(t, text, "Reason", "Event"), func(term string) bool { return !reasonName.MatchString(term) })
	// A row may name the condition whose reason the Event repeats.
	wantAll(t, "the code", append(code.reasons, "Ready"), listed)
}

// The tests of internal/cli keep commands.md equal to the flags. This one holds the other pages to it.
func TestFlagsAndVariables(t *testing.T) {
	text, code := manual(t), readSource(t)
	_, reference, _ := strings.Cut(manual(t, "commands.md"), "written by `make generate`")
	flag := regexp.MustCompile(`\B--[a-z][-a-z0-9]*`)
	commands := matches(regexp.MustCompile("(?m)(?:^|`|sudo |bin/|\\./|\\$ )purelb [a-z][^`|#\n]*"), text)
	reference += " --help"
	wantAll(t, "the code", matches(flag, reference), matches(flag, strings.Join(commands, " ")))
	otherPrograms := []string{"--bind-address", "--disable", "--force-conflicts", "--lb-class", "--node-ip", "--reboot-command", "--set", "--take-ownership"}
	wantAll(t, "the code", append(matches(flag, reference), otherPrograms...), matches(regexp.MustCompile("`(--[a-z][-a-z0-9]*)"), text))

	variable := regexp.MustCompile(`\b(?:PURELB|UCLOUD|NETBOX_USER)_[A-Z0-9_]*[A-Z0-9]\b`)
	wantSame(t, matches(variable, text), append(code.whole(variable), matches(variable, reference)...))
}
