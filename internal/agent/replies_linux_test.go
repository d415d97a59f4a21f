package agent

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"purelb/announcer"
	"purelb/internal/base/wake"
)

func TestAFailedRemovalOfReplyRoutesIsTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		k := &replyKeeper{log: zap.NewNop(), wake: wake.NewSignal(), known: true}
		k.wake.Notify()
		tries := 0
		k.run(ctx, func([]announcer.ReplyRoute, []announcer.NextHop) (bool, error) {
			tries++
			if tries == 1 {
				return false, unix.ENOMEM
			}
			return true, nil
		})
		if tries != 2 {
			t.Errorf("the keeper tried %d times, want one failure and one success", tries)
		}
	})
}
