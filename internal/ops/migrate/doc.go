// Package migrate moves files and clusters from PureLB to us, and clusters back.
//
// It never writes a Service, so no address can change. A cluster's CRDs are never deleted either,
// because that would delete their objects: they are changed in place, through an interim version.
// Every step checks the cluster before it acts, so any step can be repeated.
package migrate

// While its objects are rewritten, a CRD serves only one of these versions. Neither PureLB nor we
// read them, so neither ever acts on a configuration that is half converted.
//
// Each direction has its own, so that an API server which answers for it is known to store in the right
// version. With one name, a server that lags could still store v2 for a rollback, which then drops v2.
const (
	MigratingVersion = "migrating"
	RestoringVersion = "restoring"
)
