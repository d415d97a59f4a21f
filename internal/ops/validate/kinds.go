package validate

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/crds"
	"purelb/crds/bgpv1"
	"purelb/crds/purelbv1"
	"purelb/crds/purelbv2"
	"purelb/internal/base"
	"purelb/internal/base/safetext"
	"purelb/internal/model"
	"purelb/internal/ops/convert"
	"purelb/internal/ops/manifest"
)

// A reader adds a document to the result.
type reader func(*Result, *source)

// A kind is one kind of document that we read, in one API version.
type kind struct {
	apiVersion, name string
	read             reader
	// match, if set, picks ours among documents of a general kind. Other kinds of its group are then not our concern.
	match func(*manifest.Document) bool
}

var (
	readGroup = object(func(o *model.Objects) *[]*purelbv2.ServiceGroup { return &o.ServiceGroups })
	readAgent = object(func(o *model.Objects) *[]*purelbv2.LBNodeAgent { return &o.LBNodeAgents })
)

var kinds = append([]kind{
	{apiVersion: "purelb.io/v2", name: "ServiceGroup", read: readGroup},
	{apiVersion: "purelb.io/v2", name: "LBNodeAgent", read: readAgent},
	{apiVersion: purelbv1.APIVersion, name: "ServiceGroup", read: fromV1(readGroup)},
	{apiVersion: purelbv1.APIVersion, name: "LBNodeAgent", read: fromV1(readAgent)},
	{apiVersion: "bgp.purelb.io/v1", name: "BGPConfiguration", read: object(func(o *model.Objects) *[]*bgpv1.BGPConfiguration { return &o.BGPConfigurations })},
	{apiVersion: "bgp.purelb.io/v1", name: "BGPNodeStatus", read: skip},
}, metalLBKinds...)

// skip is for the kinds that only programs write.
func skip(r *Result, s *source) { r.Skipped = append(r.Skipped, s.Document) }

// object returns the reader of a kind that the model takes as it is.
func object[T any](list func(*model.Objects) *[]*T) reader {
	return func(r *Result, s *source) {
		all := list(&r.objects)
		if object := decode[T](r, s); object != nil {
			*all = append(*all, object)
		}
	}
}

// fromV1 returns the reader of a v1 kind, given that of its v2 form.
func fromV1(read reader) reader {
	return func(r *Result, s *source) {
		c := convert.Object(s.Document, r.options.Network)
		r.Converted++
		r.Problems, r.Notes = append(r.Problems, c.Problems...), append(r.Notes, c.Notes...)
		read(r, &source{c.Document, c.Problems, c.Moves})
	}
}

// decode checks s against T and its CRD, and registers it, so that the model's problems find their lines.
// It returns nil for an object that was defined before.
func decode[T any](r *Result, s *source) *T {
	object, problems := manifest.Decode[T](s.Document, schemaOf(s.Document))
	for i, p := range problems {
		if now, ok := convert.FormerFields[p.Field]; ok {
			problems[i].Fix = fmt.Sprintf("it is a v1 field, and %s in v2; with apiVersion %s, `purelb migrate -f` converts it", now, purelbv1.APIVersion)
		}
		problems[i].Field = s.moves.Original(p.Field)
	}
	problems = slices.DeleteFunc(problems, func(p manifest.Problem) bool { return s.isFaulty(p.Field) })
	r.Problems, s.faults = append(r.Problems, problems...), append(s.faults, problems...)
	if !r.register(s, any(object).(metav1.Object)) {
		return nil
	}
	return object
}

// schemas holds a *manifest.Schema for each kind and version that has been read.
var schemas sync.Map

// schemaOf returns the schema of the CRD that we ship for d, or nil.
func schemaOf(d *manifest.Document) *manifest.Schema {
	key := d.APIVersion + " " + d.Kind
	if cached, ok := schemas.Load(key); ok {
		return cached.(*manifest.Schema)
	}
	var schema *manifest.Schema
	group, version, _ := strings.Cut(d.APIVersion, "/")
	for _, text := range crds.Manifests(group) {
		// The CRDs are compiled in, and a test reads each of them.
		definitions, _ := manifest.Parse(group, text)
		if crd := definitions[0]; crd.Text("spec.names.kind") == d.Kind {
			schema, _ = manifest.SchemaOf(crd, version)
		}
	}
	schemas.Store(key, schema)
	return schema
}

// dispatch reads d as its kind. It skips other programs' documents, but not one that was meant to be ours.
func (r *Result) dispatch(d *manifest.Document) {
	if field, found := oldConfigField(d); found {
		readOldConfig(r, d, field)
		return
	}
	group, _, _ := strings.Cut(d.APIVersion, "/")
	// versions are those that have d's kind, and siblings are the kinds in d's API group.
	var versions, siblings []string
	for _, k := range kinds {
		if k.apiVersion == d.APIVersion && k.name == d.Kind && (k.match == nil || k.match(d)) {
			k.read(r, &source{Document: d})
			return
		}
		if k.match != nil && k.apiVersion == d.APIVersion && k.match(d) {
			if _, near := base.Nearest(d.Kind, []string{k.name}); near {
				r.Fail(d, "kind", fmt.Sprintf("%.80q is not a kind of %s", d.Kind, group), fmt.Sprintf("did you mean %q?", k.name))
				return
			}
		}
		if k.match == nil && k.name == d.Kind {
			versions = append(versions, k.apiVersion)
		}
		if k.match == nil && strings.HasPrefix(k.apiVersion, group+"/") && !slices.Contains(siblings, k.name) {
			siblings = append(siblings, k.name)
		}
	}
	_, nearVersion := base.Nearest(d.APIVersion, versions)
	switch {
	case len(versions) > 0 && d.APIVersion == "":
		r.Fail(d, "apiVersion", "the field is missing or misspelt", "add apiVersion: "+versions[0])
	case len(versions) > 0 && (len(siblings) > 0 || nearVersion || !strings.Contains(d.APIVersion, "/")):
		r.Fail(d, "apiVersion", fmt.Sprintf("%s has no kind %s", safetext.Quote(d.APIVersion), d.Kind), "write "+strings.Join(versions, " or "))
	case len(siblings) > 0:
		fix := base.Suggest("", d.Kind, siblings, "write one of "+strings.Join(siblings, ", "))
		r.Fail(d, "kind", fmt.Sprintf("%s is not a kind of %s", safetext.Quote(d.Kind), group), fix)
	default:
		r.Skipped = append(r.Skipped, d)
	}
}
