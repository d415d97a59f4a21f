package manifest

import (
	"strconv"
	"strings"

	"purelb/internal/base/safetext"
)

// steps splits a field such as "spec.pools[0].name" into keys and indexes. A key with dots stands in brackets.
func steps(field string) (path []string) {
	for field != "" {
		step := field
		if inner, ok := strings.CutPrefix(field, "["); ok {
			step, field, _ = strings.Cut(inner, "]")
		} else if i := strings.IndexAny(field, ".["); i >= 0 {
			step, field = field[:i], field[i:]
		} else {
			field = ""
		}
		path, field = append(path, step), strings.TrimPrefix(field, ".")
	}
	return path
}

func join(field, key string) string {
	key = safetext.Short(key)
	switch {
	case strings.Contains(key, "."):
		return field + "[" + key + "]"
	case field == "":
		return key
	}
	return field + "." + key
}

func index(field string, i int) string { return field + "[" + strconv.Itoa(i) + "]" }

// Within reports whether field is outer or lies inside it.
func Within(field, outer string) bool {
	rest, ok := strings.CutPrefix(field, outer)
	return ok && (rest == "" || rest[0] == '.' || rest[0] == '[')
}

// lookUp returns the part of a decoded JSON value at path, or nil.
func lookUp(value any, path []string) any {
	for _, step := range path {
		list, _ := value.([]any)
		mapping, _ := value.(map[string]any)
		value = mapping[step]
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(list) {
			value = list[i]
		}
	}
	return value
}

// set puts item at path, and returns the new value. It makes mappings of the keys on the way
// where they are missing or hold something else. The lists on the way must exist.
func set(value any, path []string, item any) any {
	if len(path) == 0 {
		return item
	}
	list, _ := value.([]any)
	if i, err := strconv.Atoi(path[0]); err == nil && i >= 0 && i < len(list) {
		list[i] = set(list[i], path[1:], item)
		return list
	}
	mapping, ok := value.(map[string]any)
	if !ok {
		mapping = map[string]any{}
	}
	mapping[path[0]] = set(mapping[path[0]], path[1:], item)
	return mapping
}

// take removes the key at path from its mapping, and returns what it held.
func take(value any, path []string) (any, bool) {
	mapping, _ := lookUp(value, path[:len(path)-1]).(map[string]any)
	item, ok := mapping[path[len(path)-1]]
	delete(mapping, path[len(path)-1])
	return item, ok
}
