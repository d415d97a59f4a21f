//go:build !linux

package agent

import (
	"context"
	"errors"
	"io"
)

var errNotLinux = errors.New("this command works on a node's interfaces, and needs Linux: run it on the node")

// Run needs Linux.
func Run(context.Context, Options) error { return errNotLinux }

// Cleanup needs Linux.
func Cleanup(io.Writer, string, string) error { return errNotLinux }
