package health

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

func TestMonitor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m Monitor
		want := func(live, ready string) {
			t.Helper()
			if gotLive, gotReady := fmt.Sprint(m.Live()), fmt.Sprint(m.Ready()); gotLive != live || gotReady != ready {
				t.Fatalf("live: %s; ready: %s; want %s and %s", gotLive, gotReady, live, ready)
			}
		}
		const fine, stuck = "<nil>", "the agent loop has been stuck for 11s"
		loop := m.Loop("agent", 10*time.Second)
		want(fine, "the agent loop is starting")
		loop.Ready()
		want(fine, fine)
		time.Sleep(11 * time.Second)
		want(stuck, stuck)
		loop.Beat()
		want(fine, fine)
		loop.Stop()
		time.Sleep(time.Hour)
		want(fine, fine)
	})
}
