//go:build linux

package lab

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"
)

const auditPolicy = `
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived, ResponseStarted]
rules:
- level: Metadata
  users: ["` + daemonUser + `", "` + daemonUser + `-controller"]
`

// Request is one request of a purelb daemon, as the API server logged it.
type Request struct {
	Time time.Time
	From netip.Addr
	Verb string
	// Resource is "services", "services/status" and so on.
	Resource        string
	Namespace, Name string
	Code            int
	// Refused is set if RBAC did not allow it.
	Refused bool
}

func (r Request) String() string {
	return fmt.Sprintf("%s %s %s/%s from %s: %d %s", r.Verb, r.Resource, r.Namespace, r.Name, r.From, r.Code, http.StatusText(r.Code))
}

// Writes returns the creates, updates, patches and deletes that purelb daemons have sent since a time, refused ones too.
func (c *Cluster) Writes(t T, since time.Time) []Request {
	t.Helper()
	return slices.DeleteFunc(c.Requests(t, since), func(r Request) bool {
		return r.Verb == "get" || r.Verb == "list" || r.Verb == "watch"
	})
}

// Requests is like Writes, but includes reads, and watches that have ended.
func (c *Cluster) Requests(t T, since time.Time) []Request {
	t.Helper()
	var requests []Request
	for line := range strings.Lines(readLog(c.path("audit.log"))) {
		if !strings.HasSuffix(line, "\n") {
			break // Still being written.
		}
		var e struct {
			RequestReceivedTimestamp time.Time
			SourceIPs                []netip.Addr
			Verb                     string
			ObjectRef                struct{ Resource, Subresource, Namespace, Name string }
			ResponseStatus           struct{ Code int }
			Annotations              map[string]string
		}
		Must(t, json.Unmarshal([]byte(line), &e))
		if e.RequestReceivedTimestamp.Before(since) {
			continue
		}
		requests = append(requests, Request{
			Time: e.RequestReceivedTimestamp, From: e.SourceIPs[0], Verb: e.Verb,
			Resource:  strings.TrimSuffix(e.ObjectRef.Resource+"/"+e.ObjectRef.Subresource, "/"),
			Namespace: e.ObjectRef.Namespace, Name: e.ObjectRef.Name, Code: e.ResponseStatus.Code,
			Refused: e.Annotations["authorization.k8s.io/decision"] == "forbid",
		})
	}
	return requests
}

// checkRights fails the test for each right that the daemons used but the shipped roles lack.
func (c *Cluster) checkRights(t T) {
	t.Helper()
	reported := map[string]bool{}
	for _, r := range c.Requests(t, time.Time{}) {
		// A starting API server refuses everything until it has read the roles.
		starting := slices.ContainsFunc(c.starts, func(s period) bool { return r.Time.After(s.from) && r.Time.Before(s.to) })
		if right := r.Verb + " " + r.Resource; r.Refused && !starting && !reported[right] {
			reported[right] = true
			t.Errorf("the roles in deploy/chart/templates do not allow %v", r)
		}
	}
}

type period struct{ from, to time.Time }
