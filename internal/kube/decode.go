package kube

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"purelb/internal/base"
	"purelb/internal/base/safetext"
)

// badFieldMark is the annotation that carries the result of BadFieldOf in memory. No API server accepts this key, so
// nobody can forge it.
const badFieldMark = "bad field"

// BadFieldOf returns the first field that was left out when obj was read, or nil. The API server stored a
// value there that the Go type cannot hold, such as a number that is too large. Such an object
// is not what its author wrote, so its spec must not be acted on.
func BadFieldOf(obj metav1.Object) *base.Problem {
	var bad base.Problem
	if mark, ok := obj.GetAnnotations()[badFieldMark]; !ok || json.Unmarshal([]byte(mark), &bad) != nil {
		return nil
	}
	return &bad
}

// decode reads as much of an object as fits its type, so that one bad field fails neither a list nor the write
// of the status that reports it.
func decode(raw []byte, newObject func() any) (any, error) {
	obj := newObject()
	err := kjson.Unmarshal(raw, obj)
	if err == nil {
		return obj, nil
	}
	obj = newObject()
	if m, ok := obj.(metav1.Object); ok && salvage(raw, m, func(part []byte) bool { return kjson.Unmarshal(part, newObject()) == nil }) {
		return obj, nil
	}
	return nil, fmt.Errorf("decoding the API server's reply: %w", err)
}

// salvage fills obj from raw without the values that do not decode, and reports whether that worked.
func salvage(raw []byte, obj metav1.Object, decodes func([]byte) bool) bool {
	var tree map[string]any
	if kjson.Unmarshal(raw, &tree) != nil {
		return false
	}
	fits := func(part any) bool {
		text, err := json.Marshal(part)
		return err == nil && decodes(text)
	}
	// We write the status again ourselves, so a bad field in it is not reported. The whole top-level
	// entry is dropped, because a part of a lastGoodSpec must not pass for a good spec.
	if status, ok := tree["status"].(map[string]any); ok {
		maps.DeleteFunc(status, func(key string, value any) bool {
			return !fits(map[string]any{"status": map[string]any{key: value}})
		})
	}
	var p pruner
	rest, err := json.Marshal(p.prune("", tree, fits))
	if err != nil || kjson.Unmarshal(rest, obj) != nil {
		return false
	}
	if p.first != nil {
		mark, _ := json.Marshal(p.first) // A Problem is three strings, which always encode.
		annotations := map[string]string{badFieldMark: string(mark)}
		maps.Copy(annotations, obj.GetAnnotations())
		obj.SetAnnotations(annotations)
	}
	return true
}

// pruner finds bad values by decoding each branch of a JSON tree alone. The decoder's own errors lack
// the indices of lists, and stop at the first value that has a decoder of its own.
type pruner struct{ first *base.Problem }

// prune returns value with nil in place of each part that does not fit. fits tries a value at path.
func (p *pruner) prune(path string, value any, fits func(any) bool) any {
	if fits(value) {
		return value
	}
	switch v := value.(type) {
	case map[string]any:
		if fits(map[string]any{}) {
			for _, key := range slices.Sorted(maps.Keys(v)) {
				v[key] = p.prune(path+"."+key, v[key], func(part any) bool { return fits(map[string]any{key: part}) })
			}
			return v
		}
	case []any:
		if fits([]any{}) {
			for i := range v {
				v[i] = p.prune(fmt.Sprintf("%s[%d]", path, i), v[i], func(part any) bool { return fits([]any{part}) })
			}
			return v
		}
	}
	if p.first == nil {
		p.first = badField(safetext.Short(strings.TrimPrefix(path, ".")), value, fits(1))
	}
	return nil
}

// badField shows the value only if it is a number in a numeric field. Any other value may be a password.
func badField(path string, value any, numeric bool) *base.Problem {
	what := "a number"
	switch value.(type) {
	case map[string]any:
		what = "a map"
	case []any:
		what = "a list"
	case string:
		what = "this string"
	case bool:
		what = "a boolean"
	default:
		if numeric {
			return &base.Problem{Field: path, Message: fmt.Sprintf("%v is out of range", value), Fix: "write a whole number that the manual allows for this field"}
		}
	}
	return &base.Problem{Field: path, Message: what + " is not valid here", Fix: "write it as the manual shows for this field"}
}
