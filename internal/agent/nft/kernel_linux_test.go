package nft

import (
	"errors"
	"fmt"
	"net/netip"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"purelb/test/lab"
)

func TestMain(m *testing.M) { lab.KernelMain(m, "nft") }

// rig is a keeper on the real kernel, with a clock of its own.
type rig struct {
	testing.TB
	keeper
	policy *policy
	now    time.Time
}

// newRig starts with Services that each have an address in 10.0.0.0/16.
func newRig(t testing.TB, services int) *rig {
	r := &rig{TB: t, keeper: keeper{wake: func() {}}, policy: newPolicy(), now: time.Now()}
	t.Cleanup(func() {
		r.close()
		r.nft("flush ruleset")
	})
	for i := range services {
		r.policy.setService(r.now, fmt.Sprint(i), []netip.Addr{netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)})}, tcp(80))
	}
	r.pass(0)
	return r
}

func (r *rig) pass(after time.Duration) {
	r.Helper()
	r.now = r.now.Add(after)
	lab.Must(r, r.apply(r.now, r.policy))
}

func (r *rig) set(key string, port int32, addrs ...string) {
	r.Helper()
	var parsed []netip.Addr
	for _, a := range addrs {
		parsed = append(parsed, netip.MustParseAddr(a))
	}
	r.policy.setService(r.now, key, parsed, tcp(port))
	r.pass(0)
}

func (r *rig) nft(command string) string {
	r.Helper()
	out, err := exec.Command("nft", command).CombinedOutput()
	if err != nil {
		r.Fatalf("nft %s: %v: %s", command, err, out)
	}
	return string(out)
}

var listedElement = regexp.MustCompile(`(\d+\.\d+\.\d+\.\d+|2001:db8::\d+)( \. \w+ \. \d+)?`)

func (r *rig) listed() []string {
	r.Helper()
	return slices.Sorted(slices.Values(listedElement.FindAllString(r.nft("list table inet purelb"), -1)))
}

func (r *rig) want(elements ...string) {
	r.Helper()
	if got := r.listed(); !slices.Equal(got, elements) {
		r.Errorf("nft lists %q, want %q", got, elements)
	}
}

func (r *rig) awaitDoubt() {
	r.Helper()
	lab.Eventually(r, "the change to be noticed", func() error {
		if !r.inDoubt() {
			return errors.New("it is not")
		}
		return nil
	})
}

func TestChangesNeedNoComparison(t *testing.T) {
	r := newRig(t, 0)
	compared := r.notBefore
	r.pass(time.Hour)
	r.nft("add table inet other; add table ip purelb")
	r.set("web", 80, "192.0.2.1", "2001:db8::1")
	r.set("shares", 443, "192.0.2.1")
	r.want("192.0.2.1", "192.0.2.1 . tcp . 443", "192.0.2.1 . tcp . 80", "2001:db8::1", "2001:db8::1 . tcp . 80")
	r.set("web", 0)
	r.want("192.0.2.1", "192.0.2.1 . tcp . 443", "2001:db8::1")
	r.pass(2 * linger)
	r.want("192.0.2.1", "192.0.2.1 . tcp . 443")
	if r.inDoubt() || r.notBefore != compared {
		t.Error("our own changes, or those to other tables, led to a comparison")
	}
}

func TestOutsideChangesAreUndone(t *testing.T) {
	for _, command := range []string{
		"flush ruleset",
		"flush chain inet purelb input",
		"insert rule inet purelb input accept",
		"flush set inet purelb addresses4",
		"add element inet purelb ports4 { 10.0.0.0 . tcp . 22 }",
		"add element inet purelb addresses6 { 2001:db8::1 }",
	} {
		t.Run(command, func(t *testing.T) {
			r := newRig(t, 1)
			before := r.nft("list ruleset")
			r.nft(command)
			r.awaitDoubt()
			edited := r.nft("list ruleset")
			if r.pass(time.Second); r.nft("list ruleset") != edited {
				t.Error("two comparisons came within a second")
			}
			r.pass(r.patience(r.now))
			if after := r.nft("list ruleset"); after != before || r.inDoubt() {
				t.Errorf("in doubt is %t, with\n%s\nwant\n%s", r.inDoubt(), after, before)
			}
		})
	}
}

func TestAFailedWriteIsMadeUpFor(t *testing.T) {
	r := newRig(t, 1)
	r.nft("delete table inet purelb")
	r.set("web", 443, "192.0.2.1")
	r.pass(reconcileGap)
	r.want("10.0.0.0", "10.0.0.0 . tcp . 80", "192.0.2.1", "192.0.2.1 . tcp . 443")
}

func TestAnErrorIsReportedAndOutlived(t *testing.T) {
	r := newRig(t, 1)
	r.nft("delete table inet purelb; add table inet purelb; add chain inet purelb input { type filter hook output priority 0; }")
	r.awaitDoubt()
	r.now = r.now.Add(reconcileGap)
	if err := r.apply(r.now, r.policy); err == nil || !strings.Contains(err.Error(), "--protect-host-ports") {
		t.Errorf("with another chain in the place of ours, the error is %v", err)
	}
	r.nft("flush ruleset")
	r.pass(r.patience(r.now))
	r.want("10.0.0.0", "10.0.0.0 . tcp . 80")
}

func TestThousandsComeAndGo(t *testing.T) {
	const services = 5000
	r := newRig(t, services)
	if got := len(r.listed()); got != 2*services {
		t.Errorf("nft lists %d elements, want %d", got, 2*services)
	}
	for i := range services {
		r.policy.setService(r.now, fmt.Sprint(i), nil, nil)
	}
	r.pass(2 * linger)
	r.want()
}

func BenchmarkOneChange(b *testing.B) {
	for _, services := range []int{500, 5000} {
		b.Run(fmt.Sprint(services), func(b *testing.B) {
			r := newRig(b, services)
			r.pass(reconcileGap)
			for i := int32(0); b.Loop(); i++ {
				r.set("0", 81+i%2, "10.0.0.0")
			}
		})
	}
}
