package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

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

	root   *yaml.Node
	source string // the text as written, if root is exactly that
}

func newDocument(file string, root *yaml.Node, source string) *Document {
	d := &Document{File: file, root: root, source: source}
	d.APIVersion, d.Kind = d.Text("apiVersion"), d.Text("kind")
	d.Namespace, d.Name = d.Text("metadata.namespace"), d.Text("metadata.name")
	return d
}

// FromValue returns the Document for an object that did not come from a file,
// given as anything that encodes to a JSON object. It has no file or lines.
func FromValue[T any](object T) (*Document, error) {
	root, err := valueNode(object, 0)
	if err != nil {
		return nil, err
	}
	if root.Kind != yaml.MappingNode {
		return nil, errors.New("the value is not an object")
	}
	return newDocument("", root, ""), nil
}

// valueNode returns the tree for value, with every node on the given line.
func valueNode[T any](value T, line int) (*yaml.Node, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	roots, problem := parseJSON(string(data))
	if problem != nil {
		return nil, problem
	}
	setLine(roots[0], line)
	return roots[0], nil
}

func setLine(n *yaml.Node, line int) {
	n.Line = line
	for _, item := range n.Content {
		setLine(item, line)
	}
}

// String names the object, as in "ServiceGroup purelb-system/default".
func (d *Document) String() string {
	name := safetext.Short(d.Name)
	if d.Namespace != "" && name != "" {
		name = safetext.Short(d.Namespace) + "/" + name
	}
	return strings.TrimSpace(safetext.Short(d.Kind) + " " + name)
}

// Has reports whether the field is there and not null.
func (d *Document) Has(field string) bool {
	n, _ := find(d.root, field)
	return n != nil && n.ShortTag() != "!!null"
}

// Text returns a scalar field as written, or "" if there is none.
func (d *Document) Text(field string) string {
	if n, _ := find(d.root, field); n != nil && n.ShortTag() != "!!null" {
		return n.Value
	}
	return ""
}

// Keys returns the keys of the mapping at field ("" for the top), in order.
func (d *Document) Keys(field string) []string {
	n, _ := find(d.root, field)
	var keys []string
	for key := range entries(n) {
		keys = append(keys, key.Value)
	}
	return keys
}

// Problem places a problem on the line of field or, if the field is missing, on
// that of the nearest one that encloses it.
func (d *Document) Problem(field, message, fix string) Problem {
	_, line := find(d.root, field)
	return Problem{File: d.File, Line: line, Object: d.String(), Field: field, Message: message, Fix: fix}
}

// find returns the node at path, or nil, and the line of the last step it could take.
func find(n *yaml.Node, path string) (*yaml.Node, int) {
	line := n.Line
	for path != "" {
		var step string
		step, path = nextStep(path)
		var next *yaml.Node
		if i, err := strconv.Atoi(step); err == nil && n.Kind == yaml.SequenceNode && i >= 0 && i < len(n.Content) {
			next, line = n.Content[i], n.Content[i].Line
		}
		for key, value := range entries(n) {
			if key.Value == step {
				next, line = value, key.Line
				break
			}
		}
		if n = next; n == nil {
			break
		}
	}
	return n, line
}

// nextStep splits off the first name or index. A key with dots stands in brackets.
func nextStep(path string) (step, rest string) {
	if inner, ok := strings.CutPrefix(path, "["); ok {
		step, rest, _ = strings.Cut(inner, "]")
	} else if i := strings.IndexAny(path, ".["); i >= 0 {
		step, rest = path[:i], path[i:]
	} else {
		step = path
	}
	return step, strings.TrimPrefix(rest, ".")
}

func join(path, key string) string {
	switch key = safetext.Short(key); {
	case strings.Contains(key, "."):
		return path + "[" + key + "]"
	case path == "":
		return key
	}
	return path + "." + key
}

func index(path string, i int) string { return path + "[" + strconv.Itoa(i) + "]" }

// Within reports whether field is outer or lies inside it.
func Within(field, outer string) bool {
	rest, ok := strings.CutPrefix(field, outer)
	return ok && (rest == "" || rest[0] == '.' || rest[0] == '[')
}

// Embedded parses the YAML held in a string field, as in a ConfigMap. Problems
// in the result name the outer object and the lines of the outer file.
func (d *Document) Embedded(field string) (*Document, []Problem) {
	n, line := find(d.root, field)
	p := parser{file: d.File, aliasBudget: maxAliasBytes}
	if n != nil {
		p.parse(n.Value, line+1)
	}
	// Only a literal block keeps its lines apart in the file.
	literal := n != nil && n.Style&yaml.LiteralStyle != 0
	for i := range p.problems {
		p.problems[i].Object = d.String()
		if !literal {
			p.problems[i].Line = line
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
		setLine(inner.root, line)
	}
	inner.Kind, inner.Namespace, inner.Name = d.Kind, d.Namespace, d.Name
	return inner, nil
}

// serverMetadata is what the API server adds to an object's metadata.
var serverMetadata = []string{"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "managedFields", "selfLink"}

// Declared returns the object as its author would write it: without the status
// and metadata that a server or a converter added.
func (d *Document) Declared() *Document {
	if d.APIVersion == "" {
		return d
	}
	added := []string{"status", "metadata.annotations[kubectl.kubernetes.io/last-applied-configuration]"}
	for _, name := range serverMetadata {
		added = append(added, "metadata."+name)
	}
	out := d.Without(added...)
	if out != d && len(out.Keys("metadata.annotations")) == 0 && out.Text("metadata.annotations") == "" {
		out = out.Without("metadata.annotations")
	}
	return out
}

// JSON returns the document as kubectl would send it.
func (d *Document) JSON() []byte { return toJSON(d.root) }

// Marshal returns the documents as one YAML stream. A document that was read as
// YAML and not edited comes out as it was written; others keep their comments.
func Marshal(documents []*Document) ([]byte, error) {
	var b bytes.Buffer
	for i, d := range documents {
		if i > 0 {
			b.WriteString("---\n")
		}
		if d.source != "" {
			b.WriteString(strings.Trim(d.source, "\n") + "\n")
			continue
		}
		root := clone(d.root)
		if root.Style&yaml.FlowStyle != 0 {
			toBlockStyle(root)
		}
		putHeaderFirst(root)
		encoder := yaml.NewEncoder(&b)
		encoder.SetIndent(2)
		encoder.CompactSeqIndent()
		if err := errors.Join(encoder.Encode(root), encoder.Close()); err != nil {
			return nil, fmt.Errorf("writing %s: %w", d, err)
		}
	}
	return b.Bytes(), nil
}

// putHeaderFirst gives an object the usual order, unless that would move the comment at its top.
func putHeaderFirst(root *yaml.Node) {
	if len(root.Content) == 0 || root.Content[0].HeadComment != "" {
		return
	}
	var header []*yaml.Node
	for _, name := range []string{"apiVersion", "kind", "metadata"} {
		keepEntries(root, func(key, value *yaml.Node) bool {
			if key.Value == name {
				header = append(header, key, value)
			}
			return key.Value != name
		})
	}
	root.Content = append(header, root.Content...)
}

func toBlockStyle(n *yaml.Node) {
	n.Style &^= yaml.FlowStyle
	if got, _ := typeOf(n); got == typeString {
		*n = *textNode(n.Value, n.Line)
	}
	for _, item := range n.Content {
		toBlockStyle(item)
	}
}
