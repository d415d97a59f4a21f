//go:build !linux

package cleanup

import (
	"errors"
	"io"
)

// Run needs Linux.
func Run(io.Writer, string, string) error {
	return errors.New("this command works on a node's interfaces, and needs Linux: run it on the node")
}
