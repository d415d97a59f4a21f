package manifest

import (
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "sigs.k8s.io/json"

	"purelb/internal/base"
	"purelb/internal/base/safetext"
)

// A Document is one mapping from a file, usually a Kubernetes object. It never
// changes: edits give a new Document.
//
// Fields are named by paths such as "spec.local.v4pools[0].pool".
type Document struct {
	File string
	// These are empty where the document does not give them.
	APIVersion, Kind, Namespace, Name string

	// data is the JSON that kubectl would send. It is far smaller than the decoded value.
	data   []byte
	layout layout
	// source is the text as written, if the document is exactly that text.
	source string
	// repeats are the keys that were written twice, of which data has only the last.
	repeats []Problem
}

// with returns a document of the same file that holds value.
func (d *Document) with(value any, l layout) *Document {
	return &Document{
		File: d.File, data: encode(value), layout: l, repeats: d.repeats,
		APIVersion: textAt(value, "apiVersion"), Kind: textAt(value, "kind"),
		Namespace: textAt(value, "metadata.namespace"), Name: textAt(value, "metadata.name"),
	}
}

// encode is for API objects and decoded JSON, which always encode.
func encode(value any) []byte {
	data, _ := json.Marshal(value)
	return data
}

// decoded returns a copy of the content, which the caller may change.
func (d *Document) decoded() (value any) {
	_ = kjson.UnmarshalCaseSensitivePreserveInts(d.data, &value) // data came from encode, so it decodes.
	return value
}

func (d *Document) valueAt(field string) any { return lookUp(d.decoded(), steps(field)) }

// FromObjects returns the Documents for objects that did not come from a file. They have no file or lines.
func FromObjects[T metav1.Object](objects ...T) []*Document {
	trees := &treeCache{}
	return base.Map(objects, func(object T) *Document {
		d := &Document{data: encode(object)}
		return d.with(d.decoded(), trees.layoutOf(string(d.data), 1).onLine(0))
	})
}

// Object returns the document as an API object.
func (d *Document) Object() *unstructured.Unstructured {
	mapping, _ := d.decoded().(map[string]any)
	return &unstructured.Unstructured{Object: mapping}
}

// String names the object, as in "ServiceGroup purelb-system/default".
func (d *Document) String() string {
	name := safetext.Short(d.Name)
	if d.Namespace != "" && name != "" {
		name = safetext.Short(d.Namespace) + "/" + name
	}
	return strings.TrimSpace(safetext.Short(d.Kind) + " " + name)
}

// JSON returns the document as kubectl would send it.
func (d *Document) JSON() []byte { return d.data }

// Size counts the document's fields and list items, at every level.
func (d *Document) Size() int { return sizeOf(d.decoded()) }

func sizeOf(value any) (size int) {
	items, _ := value.([]any)
	if mapping, ok := value.(map[string]any); ok {
		items = slices.Collect(maps.Values(mapping))
	}
	for _, item := range items {
		size += 1 + sizeOf(item)
	}
	return size
}

// Has reports whether the field is there and not null.
func (d *Document) Has(field string) bool { return d.valueAt(field) != nil }

// Text returns a scalar field as text, or "" if there is none.
func (d *Document) Text(field string) string { return textAt(d.decoded(), field) }

func textAt(root any, field string) string {
	switch value := lookUp(root, steps(field)).(type) {
	case string, bool, int64, float64:
		return fmt.Sprint(value)
	}
	return ""
}

// Keys returns the keys of the mapping at field ("" for the top), sorted.
func (d *Document) Keys(field string) []string {
	mapping, _ := d.valueAt(field).(map[string]any)
	return slices.Sorted(maps.Keys(mapping))
}

// Section returns the mapping at field as a document of its own, or nil.
func (d *Document) Section(field string) *Document {
	if mapping, ok := d.valueAt(field).(map[string]any); ok {
		return d.part(field, mapping)
	}
	return nil
}

// Items yields the path of each item of the list at field, and the item as a document of its own.
// An item that is a scalar has its Text at "".
func (d *Document) Items(field string) iter.Seq2[string, *Document] {
	return func(yield func(string, *Document) bool) {
		list, _ := d.valueAt(field).([]any)
		for i, item := range list {
			if !yield(index(field, i), d.part(index(field, i), item)) {
				return
			}
		}
	}
}

// part returns the document for value, which is what d has at field.
func (d *Document) part(field string, value any) *Document {
	out := d.with(value, d.layout.below(steps(field)))
	out.repeats = nil
	for _, p := range d.repeats {
		if field == "" || Within(p.Field, field) && p.Field != field {
			p.Field = strings.TrimPrefix(p.Field[len(field):], ".")
			out.repeats = append(out.repeats, p)
		}
	}
	return out
}

// Problem puts a problem on the line of field or, if the field is missing, on
// that of the nearest one that encloses it.
func (d *Document) Problem(field, message, fix string) Problem {
	return Problem{base.Problem{Field: field, Message: message, Fix: fix}, d.File, d.layout(steps(field)).line, d.String()}
}

// Embedded parses the YAML held in a string field, as in a ConfigMap. Problems
// in the result name the outer object and the lines of the outer file.
func (d *Document) Embedded(field string) (*Document, []Problem) {
	at := d.layout(steps(field))
	p := parser{trees: &treeCache{}}
	p.parse(d.File, d.Text(field), at.line+1)
	// Only a literal block keeps its lines apart in the file.
	literal := at.node != nil && at.node.Style&yaml.LiteralStyle != 0
	for i := range p.problems {
		p.problems[i].Object = d.String()
		if !literal {
			p.problems[i].Line = at.line
		}
	}
	if len(p.problems) > 0 {
		return nil, p.problems
	}
	if len(p.documents) != 1 {
		return nil, []Problem{d.Problem(field, fmt.Sprintf("holds %d YAML mappings", len(p.documents)), "give exactly one")}
	}
	inner := p.documents[0]
	if !literal {
		inner.layout = inner.layout.onLine(at.line)
	}
	inner.Kind, inner.Namespace, inner.Name = d.Kind, d.Namespace, d.Name
	return inner, nil
}

// ServerMetadata is what the API server adds to an object's metadata.
var ServerMetadata = []string{"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "managedFields", "selfLink"}

// Declared returns the object as its author would write it: without the status
// and metadata that a server or a converter added.
func (d *Document) Declared() *Document {
	if d.APIVersion == "" {
		return d
	}
	added := []string{"status", "metadata.annotations[kubectl.kubernetes.io/last-applied-configuration]"}
	for _, name := range ServerMetadata {
		added = append(added, "metadata."+name)
	}
	out := d.Without(added...)
	if out != d && len(out.Keys("metadata.annotations")) == 0 && out.Text("metadata.annotations") == "" {
		out = out.Without("metadata.annotations")
	}
	return out
}
