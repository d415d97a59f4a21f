package manifest

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"unicode/utf16"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

type widget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Enabled  bool             `json:"enabled"`
		Count    int32            `json:"count"`
		Mode     string           `json:"mode"`
		Password string           `json:"password"`
		Delay    *metav1.Duration `json:"delay"`
		Tags     []string         `json:"tags"`
		Part     *part            `json:"part"`
		Parts    []part           `json:"parts"`
	} `json:"spec"`
}

type part struct {
	Label string `json:"label"`
}

const widgetCRD = `
spec:
  versions:
  - name: v1
    schema:
      openAPIV3Schema:
        type: object
        required: [spec]
        properties:
          spec:
            type: object
            properties:
              count: {type: integer, minimum: 1, maximum: 10, default: 3}
              mode: {type: string, enum: [active, passive]}
              tags: {type: array, maxItems: 2, x-kubernetes-list-type: set, items: {type: string, pattern: "^[a-z]+$"}}
              parts:
                type: array
                items: {type: object, required: [label], properties: {label: {type: string, minLength: 1, maxLength: 5}}}
`

const (
	head  = "apiVersion: example.com/v1\nkind: Widget\nmetadata:\n  name: one\n"
	clean = head + "spec:\n  enabled: true\n  parts:\n  - label: é😀\n  - label: é😀\n"
	flat  = `{"apiVersion":"example.com/v1","kind":"Widget","metadata":{"name":"one"},"spec":{"enabled":true,"parts":[{"label":"é😀"},{"label":"\u00e9\ud83d\ude00"}]}}`
)

func only(t *testing.T, text string) *Document {
	t.Helper()
	documents, problems := Parse("f.yaml", []byte(text))
	if len(documents) != 1 || len(problems) > 0 {
		t.Fatalf("got %v and problems %v, want one document", documents, problems)
	}
	return documents[0]
}

func readWidgets(t *testing.T, text string) ([]*widget, []Problem) {
	t.Helper()
	schema, err := SchemaOf(only(t, widgetCRD), "v1")
	if err != nil {
		t.Fatal(err)
	}
	documents, problems := Parse("f.yaml", []byte(text))
	var widgets []*widget
	for _, d := range documents {
		if d.Kind == "Widget" {
			w, more := Decode[widget](d, schema)
			widgets, problems = append(widgets, w), append(problems, more...)
		}
	}
	return widgets, problems
}

func inUTF16(text string, order binary.AppendByteOrder) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestVariationsReadAlike(t *testing.T) {
	want, problems := readWidgets(t, clean)
	if len(problems) > 0 || want[0].Spec.Count != 3 || want[0].Spec.Parts[1].Label != "é😀" {
		t.Fatalf("clean file: %+v, %v", want, problems)
	}
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	for name, text := range map[string]string{
		"CRLF":              crlf,
		"CR":                strings.ReplaceAll(clean, "\n", "\r"),
		"BOM":               "\uFEFF" + clean,
		"BOM after cat":     "kind: Namespace\n---\n\uFEFF" + clean,
		"PowerShell":        inUTF16("\uFEFF"+crlf, binary.LittleEndian),
		"UTF-16 big-endian": inUTF16("\uFEFF"+clean, binary.BigEndian),
		"markers":           "%YAML 1.2\n---  \n# nothing\n--- # one\n" + clean + "...\n---",
		"trailing spaces":   strings.TrimSpace(strings.ReplaceAll(clean, "\n", "  \n")),
		"YAML 1.1 boolean":  strings.Replace(clean, "true", "yes", 1),
		"anchors":           head + "spec:\n  <<: {enabled: false, parts: [&p {label: é😀}, {<<: *p}]}\n  enabled: true\n",
		"server fields":     strings.Replace(clean, "spec:", "  uid: x\n  creationTimestamp: null\n  managedFields: [{odd: 1}]\nstatus: {odd: 1}\nspec:", 1),
		"null field":        clean + "  count:\n",
		"JSON":              strings.ReplaceAll(flat, ",", ",\n\t"),
		"JSON stream":       `{"kind":"Namespace"}` + "\n" + flat,
		"JSON array":        "[" + flat + "]",
		"List":              `{"apiVersion":"v1","kind":"List","items":[` + flat + "]}",
		"typed list":        "apiVersion: example.com/v1\nkind: WidgetList\nitems:\n- metadata: {name: one}\n  spec: {enabled: true, parts: [label: é😀, label: é😀]}",
		"merge after a key": head + "spec:\n  enabled: false\n  <<: {enabled: true, parts: [label: é😀, label: é😀]}\n",
	} {
		if got, problems := readWidgets(t, text); len(problems) > 0 || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, problems %v", name, got, problems)
		}
	}
}

func TestProblemsNameLineAndCause(t *testing.T) {
	var bomb strings.Builder
	bomb.WriteString("a0: &a0 [x, x]\n")
	for i := range 60 {
		fmt.Fprintf(&bomb, "a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	spec := head + "spec:\n"
	for _, tc := range []struct{ text, want string }{
		{spec + "  enabeld: true", `f.yaml:6: Widget one: spec.enabeld: unknown field "enabeld"; did you mean "enabled"?`},
		{spec + "  Part: [label: a]", `did you mean "parts"?`},
		{spec + "  parts:\n  - lable: a", `:7: Widget one: spec.parts[0].lable: unknown field "lable"; did you mean "label"?`},
		{spec + "  label: a", "it belongs under part or parts"},
		{spec + "  colour: red", "the fields here are count, delay,"},
		{spec + "  \"\\e[2J\": 1", `spec.\x1b[2J: unknown field`},
		{spec + "  count: 1\n  count: 2", ":7: Widget one: spec.count: the key is repeated (first on line 6)"},
		{clean + clean, `:10: Widget one: apiVersion: the key is repeated (first on line 1), so one value would be lost; if a second object starts here, put a "---"`},
		{spec + `  count: "2"`, "write a whole number, without quotes"},
		{spec + "  count: ${N}", "unsubstituted variable"},
		{spec + "  mode: {{ .Values.mode }}", ":6: spec.mode: this looks like an unsubstituted variable"},
		{spec + "  count: 11", "the number 11 is too large; give at most 10"},
		{spec + "  count: 0", "give at least 1"},
		{spec + "  count: 99999999999", "out of range"},
		{spec + "  mode: off", "the boolean off is given where text is needed; put it in quotes"},
		{spec + "  mode: Active", `did you mean "active"?`},
		{spec + "  password: 123456", "spec.password: the value is given where text"},
		{spec + "  delay: soon", `"soon" is not valid here`},
		{spec + "  tags: a", "where a list is needed"},
		{spec + "  tags: [a, a]", "spec.tags[1]: the item repeats spec.tags[0]"},
		{spec + "  tags: [a, b, c]", "has 3 items; give at most 2"},
		{spec + "  tags: [A]", "make it match ^[a-z]+$"},
		{spec + "  parts:\n  -\n  - label: a", "spec.parts[0]: the list item is empty"},
		{spec + "  parts:\n  - {}", ":7: Widget one: spec.parts[0].label: the field is required"},
		{spec + "  parts:\n  - label: ''", "the field is empty"},
		{head, "spec: the field is required"},
		{strings.Replace(clean, "one", "One", 1), `:4: Widget One: metadata.name: the API server refuses "One"`},
		{clean + "---\n" + spec + "\tcount: 1", ":16: the line is indented with a tab"},
		{spec + "\u00a0\u00a0count: 1", ":6: the line has no-break spaces"},
		{"kind:\u00a0Widget\na: b", ":1: the line has no-break spaces"},
		{"// Ours.\n" + strings.ReplaceAll(flat, ",", ",\n") + "\na: b", ":1: the line is a comment in a style"},
		{"{{- if .Values.on }}\n" + clean, "render the template"},
		{spec + "  mode: *other", "define the anchor"},
		{spec + "  <<: 1", `:6: not valid YAML: "<<" is given something other than a mapping`},
		{"{\n\"a\": 1\n\"b\": 2}", ":3: not valid JSON"},
		{flat[:50], "ends too soon"},
		{"\n# caf\xe9\n", ":2: the line has a control character, or is not UTF-8; save the file as UTF-8"},
		{inUTF16(head, binary.LittleEndian), ":1: the line has a control character, or is not UTF-8"},
		{clean + "...\n" + clean, ":10: not valid YAML"},
		{"a: [" + strings.Repeat("1,", 1<<20) + "]", ":1: the document has more values than the limit for its size"},
		{spec + "  password: " + strings.Repeat("x", maxObjectBytes), "larger than the API server's limit of 3 MiB"},
		{"\x1f\x8b\x08\x00", "control character"},
		{bomb.String(), "aliases expand to more than the limit"},
		{"a: &a [*a]", "deeper than the limit of 100"},
		{strings.Repeat("[", 15_000), "deeper than the limit of 100"},
		{"a: " + strings.Repeat("[", 15_000), "deeper than the limit of 100"},
	} {
		if _, problems := readWidgets(t, tc.text); len(problems) != 1 || !strings.Contains(problems[0].Error(), tc.want) {
			t.Errorf("%.200q:\ngot  %v\nwant one problem with %s", tc.text, problems, tc.want)
		}
	}
}

func TestBrokenDocumentHidesNoOther(t *testing.T) {
	widgets, problems := readWidgets(t, "a: [\n---\n"+clean+"  cuont: 20\n  mode: 1\n")
	if len(widgets) != 1 || len(problems) != 4 {
		t.Errorf("got %d widgets and problems %v, want the syntax error, the misspelling, its value and the type", len(widgets), problems)
	}
}

func TestReadPaths(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"a.yaml": clean, "sub/b.JSON": flat, "README.md": "a: [", ".git/c.yaml": "a: [", "empty/d.txt": "",
		"big/e.txt": strings.Repeat("#", maxFileBytes+1),
	} {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	documents, problems := Read([]string{dir, dir + "/a.yaml", "-", "-", dir + "/empty", dir + "/gone", dir + "/big/e.txt"}, strings.NewReader(clean))
	var got []string
	for _, d := range documents {
		got = append(got, d.File)
	}
	for _, p := range problems {
		got = append(got, p.File+" "+p.Message)
	}
	want := "/a.yaml|/sub/b.JSON|<stdin>|/empty/ the directory has no .yaml, .yml or .json file|" +
		"/gone cannot be read: no such file or directory|/big/e.txt the file is larger than the limit of 8 MiB"
	if got := strings.ReplaceAll(strings.Join(got, "|"), dir, ""); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestEditsKeepCommentsAndLines(t *testing.T) {
	const text = "# About.\nkind:   Widget\nspec:\n  # Why.\n  old: a # Note.\n  label: b\n  gone: 1\n"
	d := only(t, text)
	edited := d.Renamed("spec.old", "new").WithText("spec.new", "no").Without("spec.gone").
		Gathered("spec", []string{"label"}, "parts").WithBool("spec.more.enabled", true)
	got, err := Marshal([]*Document{d, edited})
	want := text + "---\n# About.\nkind: Widget\nspec:\n  # Why.\n  new: \"no\" # Note.\n  parts:\n  - label: b\n  more:\n    enabled: true\n"
	if err != nil || string(got) != want {
		t.Errorf("got %v\n%s\nwant\n%s", err, got, want)
	}
	if line := edited.Problem("spec.parts[0].label", "", "").Line; line != 6 {
		t.Errorf("moved field is on line %d, want 6", line)
	}
}

func TestEmbeddedKeepsOuterLines(t *testing.T) {
	inner, problems := only(t, "kind: ConfigMap\nmetadata: {name: c}\ndata:\n  config: |\n    # Parts.\n    lable: a\n").Embedded("data.config")
	if problems != nil {
		t.Fatal(problems)
	}
	_, problems = Decode[part](inner, nil)
	if len(problems) != 1 || !strings.HasPrefix(problems[0].Error(), "f.yaml:6: ConfigMap c: lable:") {
		t.Errorf("got %v", problems)
	}
}

// FuzzParse checks that no input panics, and that what is written reads back the same.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{clean, flat, widgetCRD, "a: &a {b: 1}\nc: {<<: [*a]}\n"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		documents, _ := Parse("f", data)
		for _, d := range documents {
			want, problems := Decode[widget](d, nil)
			if len(problems) > 0 {
				continue
			}
			text, err := Marshal([]*Document{d.WithText("kind", want.Kind)})
			if err != nil {
				t.Fatal(err)
			}
			if got, _ := Decode[widget](only(t, string(text)), nil); !reflect.DeepEqual(got, want) {
				t.Errorf("%q reads back as %+v, want %+v", text, got, want)
			}
		}
	})
}
