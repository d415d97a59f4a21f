// Package convert turns the objects and Helm values of PureLB's v1 API into v2. It also has what the converters
// for MetalLB and kube-vip share: the nodes' subnets, and the making of v2 objects.
//
// For v1 it edits the user's document instead of writing a new one, so comments, order
// and line numbers survive. It checks only what is peculiar to v1; the result
// goes through the same validation as any v2 object.
package convert

import (
	"slices"
	"strings"

	"purelb/crds/purelbv1"
	"purelb/crds/purelbv2"
	"purelb/internal/ops/manifest"
)

const v2 = purelbv2.Group + "/" + purelbv2.Version

// Result is a converted document.
type Result struct {
	// Document is there even with Problems, so that later checks can run too.
	Document *manifest.Document
	Problems []manifest.Problem
	// Notes are the guesses made and the changes in behaviour.
	Notes []manifest.Problem
	// Moves lead from the fields of Document back to those that the user wrote.
	Moves Moves

	original *manifest.Document
}

// Moves lists the fields that have moved, in order.
type Moves []move

type move struct{ from, to string }

// Original returns the path that a field had before the moves.
func (moves Moves) Original(field string) string {
	for _, m := range slices.Backward(moves) {
		if manifest.Within(field, m.to) {
			field = m.from + field[len(m.to):]
		}
	}
	return field
}

func (r *Result) rename(parent, from, to string) {
	if renamed := r.Document.Renamed(parent+"."+from, to); renamed != r.Document {
		r.Document, r.Moves = renamed, append(r.Moves, move{parent + "." + from, parent + "." + to})
	}
}

// begin reads d as a T, and starts its result from all that could be read.
func begin[T any](d *manifest.Document) (*T, *Result) {
	object, mended, problems := manifest.DecodeAndMend[T](d)
	for i, p := range problems {
		if name := p.Field[strings.LastIndex(p.Field, ".")+1:]; v2Only[name] && strings.HasPrefix(p.Message, "unknown field") {
			problems[i].Fix = "it is a v2 field: use v2 names throughout, with apiVersion " + v2
		}
	}
	return object, &Result{Document: mended.WithText("apiVersion", v2), Problems: problems, original: d}
}

var v2Only = map[string]bool{
	"remote": true, "multiPool": true, "balancePools": true, "skipIPv6DAD": true,
	"localInterface": true, "dummyInterface": true, "garpConfig": true, "interfaces": true,
}

// FormerFields gives the v2 form of each v1 field that v2 lacks.
var FormerFields = map[string]string{
	"spec.local.localint": "localInterface", "spec.local.extlbint": "dummyInterface", "spec.local.sendgarp": "garpConfig.enabled",
	"spec.local.pool": "an item of v4pools or v6pools", "spec.local.subnet": "an item of v4pools or v6pools", "spec.local.aggregation": "an item of v4pools or v6pools",
}

func (r *Result) fail(field, message, fix string) {
	r.Problems = append(r.Problems, r.original.Problem(field, message, fix))
}

func (r *Result) note(field, message, fix string) {
	r.Notes = append(r.Notes, r.original.Problem(field, message, fix))
}

// Object converts a v1 ServiceGroup or LBNodeAgent, and returns nil for any other document.
//
// v1 chose between local and routed on each node, from its interfaces. network stands in for those, and is
// called only if there is a range to classify. If network is nil, a ServiceGroup is only checked.
func Object(d *manifest.Document, network func() *Network) *Result {
	switch {
	case d.APIVersion == purelbv1.APIVersion && d.Kind == "ServiceGroup":
		return serviceGroup(d, network)
	case d.APIVersion == purelbv1.APIVersion && d.Kind == "LBNodeAgent":
		agent, r := begin[purelbv1.LBNodeAgent](d)
		if agent.Spec.Local != nil {
			r.agentSettings("spec.local", agent.Spec.Local.SendGARP)
		}
		return r
	}
	return nil
}

// agentSettings renames the settings under path, which objects and Helm values share.
func (r *Result) agentSettings(path string, sendGARP *bool) {
	r.rename(path, "localint", "localInterface")
	r.rename(path, "extlbint", "dummyInterface")
	if sendGARP != nil && *sendGARP {
		r.Document = r.Document.Renamed(path+".sendgarp", "garpConfig").WithBool(path+".garpConfig.enabled", true)
		return
	}
	// A v1 cluster and chart say false unless told otherwise, so false is rarely anybody's choice.
	r.Document = r.Document.Without(path + ".sendgarp")
	if sendGARP != nil {
		r.note(path+".sendgarp", "false is left out, so gratuitous ARP is now on: without it clients are slow to follow a failover",
			"to keep it off, set garpConfig.enabled to false")
	}
}
