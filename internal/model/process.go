package model

import (
	"encoding/json"

	coordinationv1 "k8s.io/api/coordination/v1"
)

const annotationProcess = "purelb.io/process"

// Process is what a daemon says of itself on its Leases, so that commands which read only the API
// see the cluster as it does.
type Process struct {
	Release string  `json:"release"`
	Options Options `json:"options"`
}

type versionedProcess struct {
	Version int `json:"version"`
	Process
}

// Stamp returns the annotations that hold p.
func (p Process) Stamp() map[string]string {
	text, _ := json.Marshal(versionedProcess{1, p}) // Strings and bools always encode.
	return map[string]string{annotationProcess: string(text)}
}

// ReadProcess reports false for a Lease that no daemon of ours wrote.
func ReadProcess(lease *coordinationv1.Lease) (Process, bool) {
	var p versionedProcess
	ok := json.Unmarshal([]byte(lease.Annotations[annotationProcess]), &p) == nil && p.Version == 1
	return p.Process, ok
}
