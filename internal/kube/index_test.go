package kube

import (
	"slices"
	"strconv"
	"testing"
)

func TestIndexFollowsItsCacheAndLooksAtNoOtherGroup(t *testing.T) {
	c, looks := &Cache[string]{items: map[string]*string{}}, 0
	for i := range 1000 {
		c.set(strconv.Itoa(i), new("other"))
	}
	c.set("early", new("a1"))
	x := NewIndex(c, func(v *string) string { looks++; return (*v)[:1] })
	want := func(group string, values ...string) {
		t.Helper()
		var got []string
		for _, v := range x.Of(group) {
			got = append(got, *v)
		}
		if slices.Sort(got); !slices.Equal(got, values) {
			t.Errorf("group %s has %q, want %q", group, got, values)
		}
	}

	looks = 0
	c.set("late", new("a2"))
	want("a", "a1", "a2")
	c.set("early", new("b1"))
	want("a", "a2")
	want("b", "b1")
	c.set("late", nil)
	want("a")
	if looks != 4 || len(x.groups) != 2 {
		t.Errorf("looked at %d values and kept %d groups, want only the 4 that changed, and 2", looks, len(x.groups))
	}
}
