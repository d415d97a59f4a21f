package wake

import (
	"context"
	"time"
)

// WaitUntil returns once s is notified or the deadline has come; a zero deadline never comes.
// It reports false if ctx has ended.
func (s Signal) WaitUntil(ctx context.Context, deadline time.Time) bool {
	if deadline.IsZero() {
		Await(ctx, s)
	} else {
		s.Wait(ctx, time.Until(deadline))
	}
	return ctx.Err() == nil
}
