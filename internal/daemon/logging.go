package daemon

import (
	"fmt"
	"os"
	"time"

	"github.com/go-logr/zapr"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"golang.org/x/term"
	"k8s.io/klog/v2"
)

// newLogger writes to standard error, and takes over client-go's log.
func newLogger(level, format string) (*zap.Logger, error) {
	threshold, err := zapcore.ParseLevel(level)
	if err != nil || threshold > zapcore.ErrorLevel {
		return nil, fmt.Errorf("--log-level %q: use debug, info, warn or error", level)
	}
	if format == "auto" {
		format = "json"
		if term.IsTerminal(int(os.Stderr.Fd())) {
			format = "text"
		}
	}
	fields := zap.NewProductionEncoderConfig()
	fields.EncodeDuration = zapcore.StringDurationEncoder
	var encoder zapcore.Encoder
	switch format {
	case "json":
		fields.EncodeTime = zapcore.TimeEncoderOfLayout("2006-01-02T15:04:05.000Z07:00")
		encoder = zapcore.NewJSONEncoder(fields)
	case "text", "console":
		fields.EncodeTime = zapcore.TimeEncoderOfLayout(time.TimeOnly + ".000")
		fields.EncodeLevel = zapcore.CapitalLevelEncoder
		fields.ConsoleSeparator = " "
		encoder = zapcore.NewConsoleEncoder(fields)
	default:
		return nil, fmt.Errorf("--log-format %q: use auto, text or json", format)
	}
	log := zap.New(zapcore.NewCore(encoder, zapcore.Lock(os.Stderr), threshold))
	klog.SetLogger(zapr.NewLogger(log.Named("client-go")))
	return log, nil
}
