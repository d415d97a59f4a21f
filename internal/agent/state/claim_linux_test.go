package state

import (
	"context"
	"crypto/rand"
	"errors"
	"testing"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"purelb/internal/base/health"
)

func TestANameThatNoAgentListensOnDelaysNoAgent(t *testing.T) {
	nodeSocket = "@purelb-test-" + rand.Text()
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(fd)
	if err := unix.Bind(fd, &unix.SockaddrUnix{Name: nodeSocket}); err != nil {
		t.Fatal(err)
	}
	var monitor health.Monitor
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if ClaimNode(ctx, monitor.Loop("agent", time.Hour), zap.NewNop()) == nil {
		t.Error("the agent has waited for a program that is no agent")
	}
}

func TestOneProcessAtATimeClaimsTheNode(t *testing.T) {
	nodeSocket = "@purelb-test-" + rand.Text()
	for range 2 {
		release, err := TryClaimNode()
		if err != nil {
			t.Fatal(err)
		}
		if _, err := TryClaimNode(); !errors.Is(err, ErrLocked) {
			t.Errorf("a second claim gives %v", err)
		}
		release()
	}
}
