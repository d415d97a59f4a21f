//go:build linux

// Command bench measures purelb in the lab and compares each figure with its target. Run it with `make bench`.
//
// Each area keeps its scenarios in one file, and registers them from init:
//
//	func init() {
//		register(scenario{name: "bgp/route-delay", run: func(b *bench) {
//			l := lab.New(b, lab.Options{})
//			...
//			b.report("Service to route", milliseconds(median(delays)), atMost(200))
//		}, needs: []string{"bird", "birdc"}})
//	}
package main

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"purelb/test/lab"
)

// scenario is one experiment, which reports one figure or several.
type scenario struct {
	name string
	run  func(*bench)
	// needs names the programs that it runs, as for lab.Main.
	needs []string
	// long scenarios run only when a pattern asks for them.
	long bool
}

var scenarios []scenario

func register(s scenario) { scenarios = append(scenarios, s) }

// bench is a running scenario. It is a lab.T.
type bench struct {
	lab.T
	// quick asks for small sizes and few rounds, to check that the scenario works.
	quick  bool
	missed int
}

// size returns full, or small in a quick run.
func (b *bench) size(full, small int) int {
	if b.quick {
		return small
	}
	return full
}

func main() {
	list := flag.Bool("list", false, "print the scenarios' names")
	quick := flag.Bool("quick", false, "use small sizes, only to check that the scenarios work")
	flag.Parse()
	slices.SortFunc(scenarios, func(a, b scenario) int { return strings.Compare(a.name, b.name) })
	if *list {
		for _, s := range scenarios {
			fmt.Println(s.name)
		}
		return
	}
	chosen, err := choose(flag.Args())
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(2)
	}
	var needs []string
	for _, s := range chosen {
		needs = append(needs, s.needs...)
	}
	lab.Enter(needs...)

	fmt.Printf("%s, %d cores, %s\n", runtime.GOARCH, runtime.NumCPU(), runtime.Version())
	var missed, failed int
	for _, s := range chosen {
		fmt.Printf("\n%s\n", s.name)
		b := &bench{quick: *quick}
		if !lab.Run(s.name, func(t lab.T) { b.T = t; s.run(b) }) {
			failed++
		}
		missed += b.missed
	}
	fmt.Printf("\nScenarios run: %d. Failed to finish: %d. Targets missed: %d.\n", len(chosen), failed, missed)
	if failed > 0 || missed > 0 && !*quick {
		os.Exit(1)
	}
}

// choose returns the scenarios whose names match any of the regular expressions. With none, all but the long ones.
func choose(patterns []string) ([]scenario, error) {
	pattern, err := regexp.Compile(strings.Join(patterns, "|"))
	if err != nil {
		return nil, err
	}
	chosen := slices.DeleteFunc(slices.Clone(scenarios), func(s scenario) bool {
		return !pattern.MatchString(s.name) || s.long && len(patterns) == 0
	})
	if len(chosen) == 0 {
		return nil, fmt.Errorf("no scenario matches %q: -list prints their names", patterns)
	}
	return chosen, nil
}
