//go:build !linux

package nft

import (
	"errors"
	"sync/atomic"
)

var errNotLinux = errors.New("--protect-host-ports needs Linux")

func create() error { return errNotLinux }

type kernel struct{ disturbed atomic.Bool }

func openKernel(func()) (*kernel, error)         { return nil, errNotLinux }
func (*kernel) write(map[element]bool) error     { return errNotLinux }
func (*kernel) reconcile(map[element]bool) error { return errNotLinux }
func (*kernel) close()                           {}

// Remove has nothing to remove.
func Remove() (removed bool, err error) { return false, nil }
