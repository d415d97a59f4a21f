package timers

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// The reference is a list in the order of setting, searched from the start.
func TestHeapAgreesWithAList(t *testing.T) {
	type entry struct {
		key int
		at  time.Time
	}
	rapid.Check(t, func(t *rapid.T) {
		var h Heap[int]
		var list []entry
		for range 200 {
			key, at := rapid.IntRange(0, 9).Draw(t, "key"), time.Unix(rapid.Int64Range(1, 5).Draw(t, "at"), 0)
			hasKey := func(e entry) bool { return e.key == key }
			switch rapid.IntRange(0, 3).Draw(t, "operation") {
			case 0:
				h.Set(key, at)
				list = append(slices.DeleteFunc(list, hasKey), entry{key, at})
			case 1:
				h.SetIfEarlier(key, time.Time{})
				h.SetIfEarlier(key, at)
				if i := slices.IndexFunc(list, hasKey); i < 0 || at.Before(list[i].at) {
					list = append(slices.DeleteFunc(list, hasKey), entry{key, at})
				}
			case 2:
				h.Cancel(key)
				list = slices.DeleteFunc(list, hasKey)
			case 3:
				var first entry
				if len(list) > 0 {
					first = slices.MinFunc(list, func(a, b entry) int { return a.at.Compare(b.at) })
				}
				next := h.Next()
				got, due := h.Take(at)
				if !next.Equal(first.at) || due != (len(list) > 0 && !first.at.After(at)) || due && got != first.key {
					t.Fatalf("Next is %v and Take(%v) is %d, %v, of %v", next, at, got, due, list)
				}
				list = slices.DeleteFunc(list, func(e entry) bool { return due && e == first })
			}
			if h.Len() != len(list) {
				t.Fatalf("%d keys, want %d", h.Len(), len(list))
			}
		}
	})
}
