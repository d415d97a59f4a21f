//go:build !linux

package controlplane

import (
	"context"

	"go.uber.org/zap"
)

// StandIn only calls run, since no agent works here.
func StandIn(ctx context.Context, _ string, _ Settings, _ *zap.Logger, run func(context.Context) error) error {
	return run(ctx)
}
