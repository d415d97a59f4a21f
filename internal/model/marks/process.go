package marks

import (
	"encoding/json"

	coordinationv1 "k8s.io/api/coordination/v1"
)

const annotationProcess = "purelb.io/process"

// Process is what a daemon says of itself on its Leases, so that commands which read only the API
// see the cluster as it does. Options is model.Options, which this package cannot import.
type Process[Options any] struct {
	Release string  `json:"release"`
	Options Options `json:"options"`
	// Port is the TCP port of its metrics and health checks, or 0.
	Port uint16 `json:"port,omitempty"`
}

type versionedProcess[Options any] struct {
	Version int `json:"version"`
	Process[Options]
}

// Stamp returns the annotations that hold p.
func (p Process[Options]) Stamp() map[string]string {
	text, _ := json.Marshal(versionedProcess[Options]{1, p}) // Strings and bools always encode.
	return map[string]string{annotationProcess: string(text)}
}

// ReadProcess reports false for a Lease that no daemon of ours wrote.
func ReadProcess[Options any](lease *coordinationv1.Lease) (Process[Options], bool) {
	var p versionedProcess[Options]
	ok := json.Unmarshal([]byte(lease.Annotations[annotationProcess]), &p) == nil && p.Version == 1
	return p.Process, ok
}
