package base

import (
	"slices"
	"sort"
)

// Map returns what convert makes of each item, or nil if there are none.
func Map[T, U any](items []T, convert func(T) U) []U {
	converted := slices.Grow([]U(nil), len(items))
	for _, item := range items {
		converted = append(converted, convert(item))
	}
	return converted
}

// Filter returns the items that match in a new slice, or nil if none does.
func Filter[T any](items []T, match func(T) bool) (matching []T) {
	for _, item := range items {
		if match(item) {
			matching = append(matching, item)
		}
	}
	return matching
}

// Find returns the first item that matches, or the zero value.
func Find[T any](items []T, match func(T) bool) (found T) {
	if i := slices.IndexFunc(items, match); i >= 0 {
		return items[i]
	}
	return found
}

// Sort is slices.SortStableFunc for short lists of structs. That function is compiled again for each struct
// type, which costs about 20 KB of binary and of memory; this one shares its code.
func Sort[T any](items []T, compare func(a, b T) int) {
	sort.SliceStable(items, func(i, j int) bool { return compare(items[i], items[j]) < 0 })
}
