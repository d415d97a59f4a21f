// Package safetext makes text from users and servers fit for a log, a status, an Event or a terminal.
package safetext

import (
	"strconv"
	"strings"
	"unicode"
)

const (
	ellipsis   = "..."
	maxValue   = 120
	maxExcerpt = 300
)

// Clip returns at most limit bytes of valid UTF-8, which end in "..." if s was longer.
func Clip(s string, limit int) string {
	if len(s) <= limit {
		return strings.ToValidUTF8(s, "?")
	}
	return strings.ToValidUTF8(s[:limit-len(ellipsis)], "") + ellipsis
}

// Short clips a name or a value for a message.
func Short(value string) string { return Clip(value, maxValue) }

// Quote is Short in quotes, with Go's escapes.
func Quote(value string) string { return strconv.Quote(Short(value)) }

// Excerpt returns the start of another program's words, on one printable line. Hide secrets first:
// half of one can no longer be found.
func Excerpt(s string) string {
	return Clip(Printable(strings.Join(strings.Fields(s), " ")), maxExcerpt)
}

// Printable escapes what a terminal would act on or hide.
func Printable(s string) string {
	var b strings.Builder
	for _, r := range s {
		if unicode.IsPrint(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}
