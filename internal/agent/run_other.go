//go:build !linux

package agent

import (
	"context"
	"errors"
)

// Run needs Linux.
func Run(context.Context, Options) error {
	return errors.New("this command works on a node's interfaces, and needs Linux: run it on the node")
}
