//go:build !race

package election

const defaultSchedules = 2000
