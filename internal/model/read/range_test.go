package read

import (
	"strings"
	"testing"
)

var goodRanges = []struct {
	text       string
	cidr       hostBits
	want, size string
}{
	{"192.0.2.200 - 192.0.2.220", fromAddress, "192.0.2.200-192.0.2.220", "21"},
	{" 192.0.2.29 ", fromAddress, "192.0.2.29-192.0.2.29", "1"},
	{"192.0.2.29/32", fromAddress, "192.0.2.29-192.0.2.29", "1"},
	{"203.0.113.73/30", fromAddress, "203.0.113.73-203.0.113.75", "3"},
	{"203.0.113.73/30", wholeBlock, "203.0.113.72-203.0.113.75", "4"},
	{"10.8.192.0-10.8.255.254", fromAddress, "10.8.192.0-10.8.255.254", "16383"},
	{"FD00::200-fd00::219", fromAddress, "fd00::200-fd00::219", "26"},
	{"fd00:1::-fd00:1::3", fromAddress, "fd00:1::-fd00:1::3", "4"},
	{"fd00::/64", fromAddress, "fd00::-fd00::ffff:ffff:ffff:ffff", "18446744073709551616"},
}

var badRanges = map[string]string{
	"":                         "empty",
	"10.1.1-100-10.1.1.200":    `"10.1.1-100-10.1.1.200" is not an address range`,
	"192.0.2.10-20":            "is not an address range",
	"192.0.2.29,192.0.2.34":    "own list entry",
	"${LB_RANGE}":              "unsubstituted variable",
	"{{ lb_range }}":           "unsubstituted variable",
	"192.0.2.20-192.0.2.10":    "write 192.0.2.10-192.0.2.20",
	"192.0.2.1-fd00::1":        "mixes IPv4 and IPv6",
	"fd00::1%eth0":             "is not an address range",
	"0.0.0.0/0":                "cannot carry a Service",
	"::ffff:192.0.2.1":         "cannot carry a Service",
	"192.0.2.1\x1b[31m":        `\x1b`,
	strings.Repeat("9", 99999): `..."`,
}

func TestParseRange(t *testing.T) {
	for _, c := range goodRanges {
		r, err := parseRange(c.text, c.cidr)
		if err != nil || r.String() != c.want || r.Size().String() != c.size {
			t.Errorf("%q = %s (%s addresses), %v; want %s (%s)", c.text, r, r.Size(), err, c.want, c.size)
		}
	}
	for text, want := range badRanges {
		if _, err := parseRange(text, fromAddress); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: error %v lacks %q", text, err, want)
		}
	}
}

func FuzzParseRange(f *testing.F) {
	for _, c := range goodRanges {
		f.Add(c.text, bool(c.cidr))
	}
	for text := range badRanges {
		f.Add(text[:min(len(text), 100)], true)
	}
	f.Fuzz(func(t *testing.T, text string, whole bool) {
		r, err := parseRange(text, hostBits(whole))
		if err != nil {
			if len(err.Error()) > 1000 || strings.ContainsAny(err.Error(), "\x1b\n") {
				t.Fatalf("the error is unfit for a terminal: %q", err)
			}
			return
		}
		again, err := parseRange(r.String(), fromAddress)
		if err != nil || again != r || r.Size().Sign() <= 0 || !r.Contains(r.First) || r.First.Is4() != r.Last.Is4() {
			t.Fatalf("%q gives %s, which reads back as %s, %v", text, r, again, err)
		}
	})
}
