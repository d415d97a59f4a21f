// Command purelb gives Kubernetes LoadBalancer Services an address, and announces it.
package main

import (
	"os"

	"purelb/internal/cli"
)

func main() { os.Exit(cli.Run(os.Args)) }
