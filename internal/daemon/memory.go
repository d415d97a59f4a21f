package daemon

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"time"

	"purelb/internal/base/wake"
)

// keepMemoryLow spends a little CPU on a small heap, since memory is the scarcer on an edge node. GOGC overrides that.
//
// Starting up and a burst of Services leave garbage, and the runtime would keep that much room for good.
func keepMemoryLow(ctx context.Context) {
	runtime.MemProfileRate = 0 // Nothing reads that profile, and its table would grow to 1.4 MB.
	if os.Getenv("GOGC") != "" {
		return
	}
	debug.SetGCPercent(30)
	for pause := 10 * time.Second; wake.Sleep(ctx, pause); pause = 30 * time.Second {
		debug.FreeOSMemory()
	}
}
