package announcer

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// CheckCapabilities returns an error, with the fix, if this process may not
// change addresses or open packet sockets.
func CheckCapabilities() error {
	var sets [2]unix.CapUserData
	if err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]); err != nil {
		return fmt.Errorf("read capabilities: %w", err)
	}
	var errs []error
	if sets[0].Effective&(1<<unix.CAP_NET_ADMIN) == 0 {
		errs = append(errs, missingCapability("NET_ADMIN"))
	}
	if sets[0].Effective&(1<<unix.CAP_NET_RAW) == 0 {
		errs = append(errs, missingCapability("NET_RAW"))
	}
	return errors.Join(errs...)
}

func missingCapability(name string) error {
	return fmt.Errorf("this process lacks CAP_%[1]s: run it as root, or set AmbientCapabilities=CAP_NET_ADMIN CAP_NET_RAW in its systemd unit, "+
		"or add %[1]s to securityContext.capabilities of a container that runs as user 0", name)
}
