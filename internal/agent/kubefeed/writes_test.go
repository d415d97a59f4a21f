//go:build linux

package kubefeed

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func TestALastingRefusalOfAWriteIsLoggedOnce(t *testing.T) {
	services, cause := corev1.Resource("services"), errors.New("no")
	for failure, want := range map[error]int{
		apierrors.NewForbidden(services, "web", cause): 1,
		apierrors.NewConflict(services, "web", cause):  0,
		errors.New("connection refused"):               0,
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			core, warnings := observer.New(zap.WarnLevel)
			queue := newServiceQueue()
			queue.Add("ns/web")
			writeEach(ctx, queue, zap.New(core), func(context.Context, string) error { return failure })
			if warnings.Len() != want {
				t.Errorf("%v: got %d warnings, want %d", failure, warnings.Len(), want)
			}
		})
	}
}
