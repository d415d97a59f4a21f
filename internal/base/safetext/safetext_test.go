package safetext

import (
	"strings"
	"testing"
)

func TestTextIsCutAndEscaped(t *testing.T) {
	long := strings.Repeat("x", 1000)
	for name, tc := range map[string]struct{ got, want string }{
		"text that fits":     {Clip("aééé", 7), "aééé"},
		"whole characters":   {Clip("aéééé", 7), "aé..."},
		"invalid UTF-8":      {Clip("a\xff\xfeb", 7), "a?b"},
		"a quoted escape":    {Quote("a\x1b[2J\"b"), `"a\x1b[2J\"b"`},
		"a long value":       {Quote(long), `"` + long[:117] + `..."`},
		"a page":             {Excerpt("<p>\r\n  Bad\x1b[0m gateway\n"), `<p> Bad\x1b[0m gateway`},
		"a long reply":       {Excerpt(long), long[:297] + "..."},
		"hidden characters":  {Printable("a\u202eb\n"), `a\u202eb\n`},
		"visible characters": {Printable(`é 'a' "b" \`), `é 'a' "b" \`},
	} {
		if tc.got != tc.want {
			t.Errorf("%s: got %q, want %q", name, tc.got, tc.want)
		}
	}
}
