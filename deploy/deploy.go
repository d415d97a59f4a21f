// Package deploy embeds the files that the binary prints: the plain manifests, which `make generate` renders
// from the Helm chart, and the shell completion scripts.
package deploy

import "embed"

// Files holds manifests/ and completion/.
//
//go:embed static-pod.yaml manifests completion
var Files embed.FS
