// Package migrate moves files and clusters from PureLB, MetalLB or kube-vip to us, and clusters back.
//
// It never writes a Service's status, so no address can change. A cluster's CRDs are never deleted,
// because that would delete their objects: they are changed in place, through an interim version.
// Every step checks the cluster before it acts, so any step can be repeated.
package migrate
