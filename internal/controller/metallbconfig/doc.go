// Package metallbconfig has the leader's two loops for MetalLB's objects. The Propagator copies the objects
// in MetalLBConfigs from a management cluster to their target clusters. The Reporter gives Events for
// the problems of the objects in this cluster.
//
// The Propagator writes only to objects that carry its mark, and removes only
// those that the same MetalLBConfig put there and no longer lists.
package metallbconfig
