package state

import (
	"context"
	"errors"
	"net"
	"os"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"purelb/internal/base/health"
	"purelb/internal/base/wake"
)

// nodeSocket is an abstract socket, which exists once in a network namespace and ends with its process. The lock in the
// state directory is not enough: the DaemonSet's agent may not enter the directory of the systemd unit's user.
var nodeSocket = "@purelb-agent" // Tests use another name.

// systemd gives a unit with DynamicUser a user ID in this range.
const firstDynamicUser, lastDynamicUser = 61184, 65519

// ClaimNode waits until no other agent runs on the node, and keeps others waiting until release is called.
// It returns nil if ctx ends first.
func ClaimNode(ctx context.Context, beat *health.Loop, log *zap.Logger) (release func()) {
	defer beat.SetObstacle(nil)
	for warned, doubts := false, 0; ; {
		release, err := TryClaimNode()
		switch {
		case err == nil:
			return release
		case errors.Is(err, ErrLocked):
			if !warned {
				log.Warn(errOtherAgent.Error(), zap.String("fix", "if this lasts, keep either the DaemonSet or the systemd unit "+
					"(`systemctl disable --now purelb`), and give a static pod this agent's --state-dir"))
				beat.SetObstacle(errOtherAgent)
			}
			warned, doubts = true, 0
		case doubts < 2: // The other agent may be just starting or stopping.
			doubts++
		default:
			log.Warn("cannot make sure that this is the node's only agent; carrying on", zap.Error(err))
			return release
		}
		beat.Beat()
		if !wake.Sleep(ctx, 100*time.Millisecond) {
			return nil
		}
	}
}

// TryClaimNode is ClaimNode without the wait. It returns ErrLocked if an agent runs. release is never nil.
func TryClaimNode() (release func(), err error) {
	listener, err := net.Listen("unix", nodeSocket)
	if errors.Is(err, unix.EADDRINUSE) && agentListens() {
		err = ErrLocked
	}
	if err != nil {
		return func() {}, err
	}
	go hangUpOnAll(listener)
	return func() { _ = listener.Close() }, nil
}

// hangUpOnAll keeps the listener's queue from filling up, until the listener is closed.
func hangUpOnAll(listener net.Listener) {
	for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
		_ = conn.Close()
	}
}

// agentListens reports whether nodeSocket belongs to a user that agents run as. Any user
// can take an abstract name, and must not be able to keep the agent from starting.
func agentListens() bool {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	if unix.Connect(fd, &unix.SockaddrUnix{Name: nodeSocket}) != nil {
		return false
	}
	peer, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	return err == nil && (peer.Uid == 0 || int(peer.Uid) == os.Geteuid() || peer.Uid >= firstDynamicUser && peer.Uid <= lastDynamicUser)
}
