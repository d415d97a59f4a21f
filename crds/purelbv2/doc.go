// Package purelbv2 holds the purelb.io/v2 API: ServiceGroup and LBNodeAgent.
//
// +groupName=purelb.io
// +versionName=v2
package purelbv2

// The API group and version of the kinds in this package.
const (
	Group   = "purelb.io"
	Version = "v2"
)
