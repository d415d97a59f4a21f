package cli

import "runtime/debug"

// release is stamped in with -ldflags '-X purelb/internal/cli.release=v1.2.3'.
var release string

func version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
