package daemon

import (
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
)

func TestANearlyRightAnnouncerIsWarnedOf(t *testing.T) {
	for value, want := range map[string]int{"PureLB": 0, "none": 0, "MetalLB": 0, "": 0, "purelb": 1, `"PureLB"`: 1, "PureLB ": 1} {
		core, logs := observer.New(zap.WarnLevel)
		if warnOfNearAnnouncer(zap.New(core), value); logs.Len() != want {
			t.Errorf("%q: got %v, want %d warnings", value, logs.All(), want)
		}
	}
}
