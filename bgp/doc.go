// Package bgp is the node's BGP speaker, and the only package that knows GoBGP.
//
// A [Speaker] is told what is wanted and makes GoBGP match by difference: a
// session whose own settings did not change is never reset. GoBGP runs only
// while a session is configured, and opens no gRPC port. No method waits for
// GoBGP or the network. A session with a password is never made unsigned.
//
// The speaker exists on Linux only.
package bgp
