//go:build race

package election

// The race detector makes a schedule ten times slower, and has nothing to find
// in one goroutine.
const defaultSchedules = 100
