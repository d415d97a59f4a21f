//go:build linux

package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// figure is a measured value, such as figure{3, "writes"}.
type figure struct {
	value float64
	unit  string
}

func milliseconds(d time.Duration) figure { return figure{d.Seconds() * 1000, "ms"} }

// String rounds to three significant digits, but never rounds whole numbers.
func (f figure) String() string {
	text := strconv.FormatFloat(f.value, 'g', 3, 64)
	if math.Abs(f.value) >= 100 {
		text = strconv.FormatFloat(f.value, 'f', 0, 64)
	}
	return strings.TrimSpace(text + " " + f.unit)
}

// target is a limit, in the unit of the figure that it is reported with.
type target struct {
	limit  float64
	strict bool
}

func atMost(limit float64) target { return target{limit: limit} }
func below(limit float64) target  { return target{limit: limit, strict: true} }

// report prints a figure with its target and the verdict.
func (b *bench) report(what string, f figure, goal target) {
	relation, verdict := "at most", "ok"
	if goal.strict {
		relation = "below"
	}
	if met := f.value < goal.limit || f.value == goal.limit && !goal.strict; !met {
		verdict = "MISSED"
		b.missed++
	}
	fmt.Printf("  %-60s %12s   %-22s %s\n", what, f, relation+" "+figure{goal.limit, f.unit}.String(), verdict)
}

// note prints a figure that has no target.
func (b *bench) note(what string, f figure) { fmt.Printf("  %-60s %12s\n", what, f) }

func median[V cmp.Ordered](values []V) V { return slices.Sorted(slices.Values(values))[len(values)/2] }
