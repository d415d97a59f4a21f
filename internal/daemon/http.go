package daemon

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/util/wait"

	"purelb/internal/base/metric"
)

func (d *daemon) newRegistry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	metric.Gauges(registry, "purelb_build_info", "Always 1, with the version as a label.", "version").WithLabelValues(d.Version).Set(1)
	config := d.config
	promauto.With(registry).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "purelb_k8s_client_config_loaded_bool", Help: "1 once the configuration has been read from the API server.",
	}, func() float64 { return metric.OneIf(config != nil && config.Current() != nil) })
	return registry
}

// serveHTTP serves metrics and health until ctx ends. A port that is taken is waited for, since on a
// takeover the old load balancer has it until the moment that we are needed.
func (d *daemon) serveHTTP(ctx context.Context) error {
	address := d.MetricsAddress
	if address == "off" {
		return nil
	}
	warn := sync.OnceFunc(func() {
		d.log.Warn("the metrics port is taken; carrying on without it until it is free", zap.String("address", address),
			zap.String("fix", "stop the other load balancer on this machine, or choose another --metrics-address"))
	})
	var listener net.Listener
	err := wait.PollUntilContextCancel(ctx, time.Second, true, func(context.Context) (done bool, err error) {
		listener, err = net.Listen("tcp", address)
		if errors.Is(err, syscall.EADDRINUSE) {
			warn()
			return false, nil
		}
		return true, err
	})
	if err != nil {
		return fmt.Errorf("--metrics-address %q: %w; write HOST:PORT with an address of this machine, or \"off\"", address, err)
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(d.metrics, promhttp.HandlerOpts{MaxRequestsInFlight: 4, DisableCompression: true}))
	mux.Handle("GET /healthz", probe(d.health.Live))
	mux.Handle("GET /readyz", probe(d.health.Ready))
	server := &http.Server{
		Handler: mux, MaxHeaderBytes: 16 << 10,
		ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute,
		ErrorLog: zap.NewStdLog(d.log),
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		d.log.Error("stopped serving metrics", zap.Error(err)) // No reason to take addresses down.
	}
	return nil
}

func probe(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if err := check(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	}
}
