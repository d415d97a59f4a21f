package cli

import (
	"context"

	"github.com/urfave/cli/v2"
	"go.uber.org/zap"

	"purelb/internal/agent/nft"
)

func firewallFlag() cli.Flag {
	return &cli.BoolFlag{
		Name: "protect-host-ports", EnvVars: env("PURELB_PROTECT_HOST_PORTS"),
		Usage: "let only the Services' ports through on their addresses, so that SSH and kubelet do not answer there",
	}
}

// runFirewall runs beside the agent. With the switch off, it removes what an earlier run left.
func runFirewall(ctx context.Context, d *daemon) error {
	if d.flags.Bool("protect-host-ports") {
		return nft.Run(ctx, d.cluster, d.config, d.health, d.log)
	}
	if removed, err := nft.Remove(); err != nil {
		d.log.Warn("--protect-host-ports is off, but its rules are still in force", zap.Error(err))
	} else if removed {
		d.log.Info("removed our nftables table, since --protect-host-ports is off")
	}
	return nil
}
