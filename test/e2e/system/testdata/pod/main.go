// Command pod is the tests' only workload. With an argument it serves as a lab backend does; without, it is
// the pause container.
package main

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	if len(os.Args) > 1 {
		go func() { log.Fatal(http.ListenAndServe(":8080", http.HandlerFunc(page))) }()
		go func() { log.Fatal(echo()) }()
	}
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM)
	<-stop
}

func page(w http.ResponseWriter, r *http.Request) {
	from, _, _ := net.SplitHostPort(r.RemoteAddr)
	fmt.Fprintf(w, "Hello from %s to %s\n", os.Args[1], from)
}

func echo() error {
	listener, err := net.Listen("tcp", ":8007")
	for err == nil {
		var conn net.Conn
		conn, err = listener.Accept()
		if err == nil {
			go io.Copy(conn, conn)
		}
	}
	return err
}
