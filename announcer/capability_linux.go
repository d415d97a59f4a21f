package announcer

import (
	"fmt"
	"strings"

	"golang.org/x/sys/unix"
)

// CheckCapabilities returns an error, with the fix, if this process may not
// change addresses or open packet sockets.
func CheckCapabilities() error {
	var sets [2]unix.CapUserData
	if err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]); err != nil {
		return fmt.Errorf("read capabilities: %w", err)
	}
	var missing []string
	if sets[0].Effective&(1<<unix.CAP_NET_ADMIN) == 0 {
		missing = append(missing, "NET_ADMIN")
	}
	if sets[0].Effective&(1<<unix.CAP_NET_RAW) == 0 {
		missing = append(missing, "NET_RAW")
	}
	if len(missing) > 0 {
		return missingCapability(missing...)
	}
	return nil
}

func missingCapability(names ...string) error {
	return fmt.Errorf("this process lacks CAP_%s: run it as root, or set AmbientCapabilities=CAP_NET_ADMIN CAP_NET_RAW in its systemd unit, "+
		"or add %s to securityContext.capabilities of a container that runs as user 0", strings.Join(names, " and CAP_"), strings.Join(names, " and "))
}
