// Package validate checks configuration, in files or in a cluster, with the controller's own validation.
// For files it adds what the API server would refuse, and the file and line of each problem.
package validate

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"purelb/internal/base"
	"purelb/internal/base/safetext"
	"purelb/internal/model"
	"purelb/internal/model/read"
	"purelb/internal/ops/convert"
	"purelb/internal/ops/kubevip"
	"purelb/internal/ops/manifest"
	"purelb/internal/ops/metallb"
)

// Options say what the files themselves cannot.
type Options struct {
	// Namespace is the install namespace. If it is empty, the objects' own namespace is taken for it.
	Namespace string
	// Network is called when a v1 group has to be located. If it is nil, such groups are only checked.
	Network func() *convert.Network
}

// Result is what some documents amount to.
type Result struct {
	// Outcome has our documents, in input order, with those of v1 converted. Converted counts the latter.
	manifest.Outcome
	Converted int
	// Warnings are about settings without effect.
	Warnings []manifest.Problem
	// Skipped are other programs' documents.
	Skipped []*manifest.Document
	Config  *model.Config
	// Pools are those without a problem, in input order.
	Pools []*model.Pool

	options Options
	objects model.Objects
	// sources has an entry for each of Documents, and defined has each of them by its identity.
	sources []*source
	defined map[string]*manifest.Document
}

// A source is a document, with what reading it has found.
type source struct {
	*manifest.Document
	faults []manifest.Problem
	// moves lead back to the fields in the user's file, if the document was converted.
	moves convert.Moves
}

// isFaulty reports whether a problem was already found in reading the field, or one that holds it.
func (s *source) isFaulty(field string) bool {
	return slices.ContainsFunc(s.faults, func(fault manifest.Problem) bool { return manifest.Within(field, fault.Field) })
}

// Documents checks the documents together, as the one configuration of a cluster.
func Documents(documents []*manifest.Document, options Options) *Result {
	r := &Result{options: options, defined: map[string]*manifest.Document{}}
	for _, d := range documents {
		if len(r.Problems) >= manifest.MaxProblems {
			r.Problems = append(r.Problems, manifest.TooManyProblems(d.File))
			break
		}
		r.dispatch(d)
	}
	r.Config = read.Build(r.objects, model.Options{Namespace: cmp.Or(options.Namespace, r.installNamespace())})
	for _, p := range slices.Concat(r.Config.Problems, r.Config.HiddenOverlaps()) {
		if len(r.Problems) < manifest.MaxProblems {
			r.addFromModel(p)
		} else if len(r.Problems) == manifest.MaxProblems && !p.Warning {
			r.Problems = append(r.Problems, manifest.TooManyProblems(r.source(p.Object.UID).File))
		}
	}
	r.Pools = append(r.Pools, base.Filter(r.Config.Pools, func(p *model.Pool) bool { return len(r.source(p.Object.UID).faults) == 0 })...)
	base.Sort(r.Pools, func(a, b *model.Pool) int { return position(a.Object.UID) - position(b.Object.UID) })
	sortProblems(r.Problems)
	return r
}

// Input is Documents for what manifest.Read returned. It adds the problems of reading, and says
// which files have nothing of ours.
func Input(documents []*manifest.Document, problems []manifest.Problem, paths []string, options Options) *Result {
	r := Documents(documents, options)
	used := map[string]bool{}
	for _, d := range r.Documents {
		used[d.File] = true
	}
	for _, d := range r.Skipped {
		if used[d.File] {
			r.refuseFragment(d)
		}
	}
	r.Problems = append(r.Problems, problems...)
	sortProblems(r.Problems)
	for _, p := range r.Problems {
		used[p.File] = true
	}
	if len(used) == 0 {
		r.Problems = append(r.Problems, nothingOfOurs(strings.Join(paths, ", "), r.Skipped))
		return r
	}
	unused := map[string][]*manifest.Document{}
	for _, d := range r.Skipped {
		unused[d.File] = append(unused[d.File], d)
	}
	for _, d := range r.Skipped {
		if !used[d.File] {
			used[d.File] = true
			r.Notes = append(r.Notes, nothingOfOurs(d.File, unused[d.File]))
		}
	}
	return r
}

// refuseFragment reports a document that is nobody's object. In a file with ours, it may well be a lost part of them.
func (r *Result) refuseFragment(d *manifest.Document) {
	keys := d.Keys("")
	switch {
	case d.Kind == "" && len(keys) > 0:
		r.Fail(d, "kind", fmt.Sprintf("the document that holds %s has no kind, so it would be lost", safetext.Quote(keys[0])),
			`add apiVersion and kind, spelt so, or remove a stray "---" above it; Helm values go in a file of their own`)
	case d.Kind == "List" && (d.Has("items") || !slices.Contains(keys, "items")):
		r.Fail(d, "items", "the List has no list of items, so its objects would be lost", `write "items:", and start each object with "- "`)
	}
}

func nothingOfOurs(file string, skipped []*manifest.Document) manifest.Problem {
	p := manifest.ProblemAt(file, 0, "it has no PureLB or MetalLB configuration: nothing in it is a Kubernetes object",
		"name the files with your ServiceGroups, LBNodeAgents or other load balancer objects")
	if file == manifest.Stdin {
		p.File = manifest.StdinName
	}
	if others := Kinds(skipped); others != "" {
		p.Message = "it has no PureLB or MetalLB configuration, only " + others
	}
	if slices.ContainsFunc(skipped, kubevip.IsConfiguration) {
		p.Message, p.Fix = "it has kube-vip's configuration, which purelb does not read", "convert it with `purelb migrate -f`, which checks it too"
	}
	if slices.ContainsFunc(skipped, convert.IsHelmValues) {
		p.Message = "it has no PureLB or MetalLB object, only Helm values"
		p.Fix = "check the output of `helm template` instead; `purelb migrate -f` converts old values when given them alone"
	}
	return p
}

// Kinds lists the first few kinds among documents, for a message.
func Kinds(documents []*manifest.Document) string {
	var names []string
	for _, d := range documents {
		name := fmt.Sprintf("%s (%s)", safetext.Short(d.Kind), safetext.Short(d.APIVersion))
		if d.Kind == "" || slices.Contains(names, name) {
			continue
		}
		if len(names) == 5 {
			return strings.Join(names, ", ") + " and others"
		}
		names = append(names, name)
	}
	return strings.Join(names, ", ")
}

func sortProblems(problems []manifest.Problem) {
	base.Sort(problems, func(a, b manifest.Problem) int { return cmp.Or(strings.Compare(a.File, b.File), a.Line-b.Line) })
}

// register gives the object its position as its UID, by which the model's results lead back to s.
// It reports false for an object that was defined before.
func (r *Result) register(s *source, object metav1.Object) bool {
	d := s.Document
	group, _, _ := strings.Cut(d.APIVersion, "/")
	identity := strings.Join([]string{group, d.Kind, d.Namespace, d.Name}, " ")
	if first := r.defined[identity]; first != nil && d.Name != "" {
		at := first.Problem("metadata.name", "", "").Position()
		r.Fail(d, "metadata.name", fmt.Sprintf("the object is defined twice (first at %s), so one would replace the other", at),
			"rename or remove one, or check the files of each cluster separately")
		return false
	}
	r.defined[identity] = d
	object.SetUID(types.UID(strconv.Itoa(len(r.Documents))))
	r.Documents, r.sources = append(r.Documents, d), append(r.sources, s)
	return true
}

func position(uid types.UID) int {
	number, _, _ := strings.Cut(string(uid), " ") // The objects in a ConfigMap add their Origin.
	i, _ := strconv.Atoi(number)
	return i
}

func (r *Result) source(uid types.UID) *source { return r.sources[position(uid)] }

// installNamespace prefers the namespace of an object that counts only there.
func (r *Result) installNamespace() string {
	var first string
	for _, d := range r.Documents {
		if d.Namespace != "" && (d.Kind == "LBNodeAgent" || d.Kind == "BGPConfiguration" || d.Has("spec.netbox") || d.Has("spec.dhcp") || d.Has("spec.namespaces")) {
			return d.Namespace
		}
		if !IsMetalLB(d) {
			first = cmp.Or(first, d.Namespace)
		}
	}
	return cmp.Or(first, "purelb-system")
}

// Locate finds the file, the line and the field as written, for one of the model's problems.
func (r *Result) Locate(p model.Problem) manifest.Problem {
	if _, at, fromConfigMap := strings.Cut(string(p.Object.UID), " "); fromConfigMap {
		p = metallb.Origin(at).Reword(p)
	}
	s := r.source(p.Object.UID)
	located := s.Problem(p.Field, p.Message, p.Fix)
	located.Field = s.moves.Original(p.Field)
	return located
}

// addFromModel adds one of the model's problems, unless it only follows from one found in reading.
func (r *Result) addFromModel(p model.Problem) {
	s, located := r.source(p.Object.UID), r.Locate(p)
	// What could not be read looks missing to the model.
	encloses := func(fault manifest.Problem) bool { return manifest.Within(fault.Field, located.Field) }
	if s.isFaulty(located.Field) || (p.Reason == model.ReasonInvalid && slices.ContainsFunc(s.faults, encloses)) {
		return
	}
	if p.Warning || (p.Reason == model.ReasonOutOfScope && r.options.Namespace == "") {
		r.Warnings = append(r.Warnings, located)
	} else {
		r.Problems = append(r.Problems, located)
	}
}
