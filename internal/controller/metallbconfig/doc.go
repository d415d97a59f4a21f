// Package metallbconfig holds what purelb does about MetalLB beyond serving its
// objects, which package config reads: it propagates MetalLBConfigs from a
// management cluster, converts MetalLB's objects to purelb's own, and notices
// what is left of a MetalLB install.
//
// The propagator writes only to objects that carry its mark, and removes only
// those that the same MetalLBConfig put there and no longer lists.
package metallbconfig
