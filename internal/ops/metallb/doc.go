// Package metallb serves the commands that deal with a MetalLB install: it reads MetalLB's old ConfigMap,
// converts its objects to purelb's own, and finds what is left of it in a cluster.
package metallb
