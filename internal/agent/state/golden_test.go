//go:build linux

package state

import (
	"encoding/json"
	"reflect"
	"testing"

	"purelb/test/golden"
)

// What the first release wrote must be read whole, and written back so that it could read it again.
func TestGoldenStateFiles(t *testing.T) {
	for _, name := range []string{"state.json", "state-every-field.json"} {
		written, err := json.Marshal(golden.Decode[Record](t, name))
		if err != nil {
			t.Fatal(err)
		}
		var want, got map[string]any
		if json.Unmarshal(golden.Bytes(t, name), &want) != nil || json.Unmarshal(written, &got) != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s is written back as\n%s", name, written)
		}
	}
}
