//go:build !linux

package firewall

import "errors"

var errNotLinux = errors.New("--protect-host-ports needs Linux")

func create() error { return errNotLinux }

func (*policy) apply() error { return errNotLinux }

// Remove has nothing to remove.
func Remove() (removed bool, err error) { return false, nil }
