package cli

import (
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/zap"
)

func (d *daemon) newRegistry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	metrics := promauto.With(registry)
	metrics.NewGauge(prometheus.GaugeOpts{
		Name: "purelb_build_info", Help: "Always 1, with the version as a label.", ConstLabels: prometheus.Labels{"version": version()},
	}).Set(1)
	metrics.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "purelb_k8s_client_config_loaded_bool", Help: "1 once the configuration has been read from the API server.",
	}, func() float64 {
		if d.config.Current() == nil {
			return 0
		}
		return 1
	})
	return registry
}

// serveHTTP serves metrics and health in the background.
func (d *daemon) serveHTTP(address string) (stop func(), err error) {
	if address == "off" {
		return func() {}, nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("cannot serve metrics (%w): stop the other purelb on this machine, or choose another --metrics-address", err)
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
	go func() { _ = server.Serve(listener) }() // It returns when stop is called.
	return func() { _ = server.Close() }, nil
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
