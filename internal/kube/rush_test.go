package kube

import (
	"testing"
	"time"
)

func TestRush(t *testing.T) {
	for _, c := range []struct {
		name       string
		arrivals   int
		gap, after time.Duration
		want       bool
	}{
		{"a few at once", 20, time.Millisecond, 0, false},
		{"many at once", 21, time.Millisecond, 0, true},
		{"many, but slowly", 100, time.Second, 0, false},
		{"many, a while ago", 100, time.Millisecond, time.Second, false},
		{"a stream without end", 200, 100 * time.Millisecond, 0, false},
	} {
		var r Rush
		now := time.Unix(1e9, 0)
		for range c.arrivals {
			now = now.Add(c.gap)
			r.Add(now)
		}
		if got := r.On(now.Add(c.after)); got != c.want {
			t.Errorf("%s: On = %v", c.name, got)
		}
	}
}
