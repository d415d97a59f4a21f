package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// pass moves the simulated clock.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// simulate runs test on a simulated clock, and then lets every back-off run out.
func simulate(t *testing.T, test func(*testing.T, *leaseServer)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { pass(time.Minute) })
		test(t, newLeaseServer())
	})
}

func named(name string) *coordinationv1.Lease {
	return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: name}}
}

func TestACacheOutlastsAnOutageAndFollowsARestoredServer(t *testing.T) {
	simulate(t, func(t *testing.T, server *leaseServer) {
		cluster, link := server.connect(t)
		leases := cluster.Leases()
		want := func(names ...string) {
			t.Helper()
			pass(10 * time.Second)
			var got []string
			for _, lease := range leases.List() {
				got = append(got, lease.Name)
			}
			if !slices.Equal(got, names) {
				t.Fatalf("the cache has %v, want %v", got, names)
			}
		}
		want()
		server.locked(func() { server.put(named("a")); server.put(named("b")); server.put(named("c")) })
		want("a", "b", "c")
		link.setDown(true)
		want("a", "b", "c")
		server.locked(func() {
			delete(server.leases, "b")
			delete(server.leases, "c")
			server.version = 1
			server.put(named("d"))
		})
		link.setDown(false)
		want("a", "d")
	})
}

func TestA404AloneDoesNotMakeACacheEmpty(t *testing.T) {
	simulate(t, func(t *testing.T, server *leaseServer) {
		cluster, link := server.connect(t)
		server.locked(func() { link.notFound = true })
		watchCustom := func(plural string) *Cache[metav1.PartialObjectMetadata] {
			return Watch(t.Context(), Custom[metav1.PartialObjectMetadata]("example.com", "v1", plural, "Thing").In(cluster.Client, ""), Whole)
		}
		builtIn, listed, unlisted := cluster.Leases(), watchCustom(discoveredResource), watchCustom("others")
		pass(time.Minute)
		if builtIn.Synced() || listed.Synced() || !unlisted.Synced() {
			t.Errorf("synced: a built-in kind %t, one that discovery lists %t, one that it does not %t", builtIn.Synced(), listed.Synced(), unlisted.Synced())
		}
		server.locked(func() { link.notFound = false; server.put(named("a")) })
		pass(10 * time.Second)
		if !builtIn.Synced() || len(builtIn.List()) != 1 {
			t.Errorf("once the kind is served, the cache has %v", builtIn.List())
		}
	})
}

func TestOneLeaderAtATime(t *testing.T) {
	simulate(t, func(t *testing.T, server *leaseServer) {
		var mu sync.Mutex
		var terms []string
		start := func(name string) (*link, context.CancelFunc) {
			cluster, link := server.connect(t)
			ctx, stop := context.WithCancel(t.Context())
			note := func(sign string) {
				mu.Lock()
				defer mu.Unlock()
				terms = append(terms, sign+name)
			}
			timing := LeaseTiming{Duration: 10 * time.Second, RenewDeadline: 7 * time.Second, RetryPeriod: 2 * time.Second}
			go Lead(ctx, cluster, name, timing, func(term context.Context) {
				note("+")
				<-term.Done()
				note("-")
			})
			return link, stop
		}
		after := func(d time.Duration, want string) {
			t.Helper()
			pass(d)
			mu.Lock()
			defer mu.Unlock()
			if got := fmt.Sprint(terms); got != want {
				t.Fatalf("terms began and ended as %s, want %s", got, want)
			}
			terms = nil
		}
		a, _ := start("a")
		after(time.Second, "[+a]")
		_, stopB := start("b")
		server.locked(func() { a.loseReply = true })
		after(time.Minute, "[]")
		a.setDown(true)
		after(10*time.Second, "[-a +b]")
		a.setDown(false)
		after(time.Minute, "[]")
		stopB()
		after(0, "[-b +a]")
	})
}

func TestTheLeaseIsReleasedPastASlowServerAndALateRenewal(t *testing.T) {
	simulate(t, func(t *testing.T, server *leaseServer) {
		cluster, link := server.connect(t)
		ctx, stop := context.WithCancel(t.Context())
		lateRenewal := sync.OnceFunc(func() {
			time.Sleep(1500 * time.Millisecond)
			server.locked(func() { server.put(server.leases[LeaderLease]) })
		})
		link.travel = func(req *http.Request) error {
			if ctx.Err() != nil && req.Method == http.MethodPut {
				lateRenewal()
			}
			return req.Context().Err()
		}
		timing := LeaseTiming{Duration: 10 * time.Second, RenewDeadline: 7 * time.Second, RetryPeriod: 2 * time.Second}
		Lead(ctx, cluster, "a", timing, func(context.Context) { stop() })
		if holder := holderOf(server.leases[LeaderLease]); holder != "" {
			t.Errorf("%s still holds the Lease", holder)
		}
	})
}

func TestALateFailureIsNoSecondOutage(t *testing.T) {
	simulate(t, func(t *testing.T, server *leaseServer) {
		cluster, link := server.connect(t)
		link.travel = func(req *http.Request) error {
			if path.Base(req.URL.Path) != "slow" {
				return nil
			}
			time.Sleep(10 * time.Second)
			return errors.New("TLS handshake timeout")
		}
		get := func(name string) { _, _ = Leases.In(cluster.Client, "ns").Get(t.Context(), name) }
		link.setDown(true)
		get("refused")
		go get("slow")
		pass(time.Second)
		link.setDown(false)
		get("answered")
		pass(time.Minute)
		if outages := cluster.Client.outages.Load(); outages != 1 || cluster.Client.unreachable.Load() {
			t.Errorf("counted %d outages, want one that has ended", outages)
		}
	})
}

func TestATermEndsByTheClockBeforeAnyTimerFires(t *testing.T) {
	var l leader
	l.safeUntil.Store(new(time.Now().Add(-time.Nanosecond)))
	ctx, end := context.WithCancel(t.Context())
	defer end()
	if (&term{ctx, end, &l.safeUntil}).Err() == nil {
		t.Error("a term whose Lease is no longer safe may still write")
	}
}

func TestWarningsRepeatOnlyAsNews(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &Recorder{warned: map[warningKey]*pendingEvent{}, warnings: make(chan *pendingEvent, eventBacklog)}
		var object corev1.ObjectReference
		want := func(message string, news bool) {
			t.Helper()
			if got := r.Warn(FromController, object, "Reason", message); got != news {
				t.Fatalf("%q is news: %t, want %t", message, got, news)
			}
		}
		want("one", true)
		want("one", false)
		want("two", true)
		r.Resolved(object, "Reason")
		want("two", true)
		pass(repeatWarningsAfter + time.Second)
		want("two", true)
		for _, news := range []bool{true, false} {
			for _, topic := range []string{"192.0.2.1", "2001:db8::1"} {
				if r.WarnAbout(topic, FromAgent, object, "Reason", topic+" is taken") != news {
					t.Errorf("the warning about %s should be news: %t", topic, news)
				}
			}
		}
	})
}

func TestATransitionTimeMovesOnlyWithTheStatus(t *testing.T) {
	then, now := metav1.Unix(100, 0), metav1.Unix(200, 0)
	stored := []metav1.Condition{
		{Type: "Same", Status: metav1.ConditionTrue, Reason: "Old", LastTransitionTime: then},
		{Type: "Flipped", Status: metav1.ConditionTrue, LastTransitionTime: then},
		{Type: "Gone", Status: metav1.ConditionTrue, LastTransitionTime: then},
	}
	given := []metav1.Condition{
		{Type: "Added", Status: metav1.ConditionTrue},
		{Type: "Flipped", Status: metav1.ConditionFalse},
		{Type: "Same", Status: metav1.ConditionTrue, Reason: "New"},
	}
	want := slices.Clone(given)
	want[0].LastTransitionTime, want[1].LastTransitionTime, want[2].LastTransitionTime = now, now, then
	if got := WithTransitionTimes(given, stored, now); !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if !given[0].LastTransitionTime.IsZero() {
		t.Error("the caller's conditions were changed")
	}
}
