// Package ucloud binds LoadBalancer Services to UCloud's ULB4, ULB7 and ALB.
//
// One pass over one Service reads the Service and the cloud afresh and writes
// the difference. The cloud has no idempotent create and sends no events, so a
// pass keeps to four rules:
//
//   - Every resource gets the Service's UID in the call that creates it.
//   - The intent to create is stored on the Service first. While the outcome is
//     unknown, passes only search.
//   - A resource is absent only if a complete listing lacks it. One that was
//     known must stay absent for a while before it counts as gone.
//   - A resource is changed only if it has our mark, or a record with our seal says that we made it.
//
// A pass may therefore stop between any two calls, and the next one finishes.
package ucloud
