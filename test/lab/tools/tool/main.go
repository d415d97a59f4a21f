// Command tool prints the path of each program that it is given, and fetches those that are missing.
package main

import (
	"fmt"
	"os"

	"purelb/test/lab/tools"
)

func main() {
	for _, name := range os.Args[1:] {
		path, err := tools.Path(name)
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		fmt.Println(path)
	}
}
