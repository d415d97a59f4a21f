//go:build pins

// Package pins holds the versions of dependencies that no package imports yet.
package pins

import (
	_ "github.com/coreos/go-systemd/v22/daemon"
	_ "github.com/go-logr/zapr"
	_ "github.com/mdlayher/arp"
	_ "github.com/mdlayher/ndp"
	_ "github.com/osrg/gobgp/v3/pkg/server"
	_ "github.com/prometheus/client_golang/prometheus/promhttp"
	_ "github.com/prometheus/client_golang/prometheus/testutil"
	_ "github.com/ucloud/ucloud-sdk-go/services/ulb"
	_ "github.com/ucloud/ucloud-sdk-go/services/unet"
	_ "github.com/urfave/cli/v2"
	_ "github.com/vishvananda/netlink"
	_ "go.uber.org/zap"
	_ "go.yaml.in/yaml/v3"
	_ "golang.org/x/term"
	_ "k8s.io/api/core/v1"
	_ "k8s.io/client-go/dynamic"
	_ "k8s.io/client-go/tools/cache"
	_ "k8s.io/client-go/tools/clientcmd"
	_ "k8s.io/client-go/util/workqueue"
	_ "pgregory.net/rapid"
	_ "sigs.k8s.io/yaml"
)
