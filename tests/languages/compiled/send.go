// An output that sends JSON lines to a URL, or else to a port that answers with a line.
package main

import (
	"bufio"
	"fmt"
	"time"

	"weir"
	"weir/network"
	"weir/output"
)

var options struct {
	URL  string
	Port int
}

func main() {
	weir.Configure(&options)
	output.Register(deliver)
}

func deliver(events *output.Events) error {
	var lines []byte
	for _, e := range events.All() {
		lines = append(e.AppendJSON(lines), '\n')
	}
	if options.URL == "" {
		return overTCP(lines)
	}
	response, err := network.Post(options.URL, "application/x-ndjson", lines)
	if err != nil || response.Status == 200 {
		return err
	}
	why := fmt.Errorf("%d %s %s", response.Status, response.Header["x-why"], response.Body)
	return output.RetryAfter(10*time.Millisecond, why)
}

func overTCP(lines []byte) error {
	socket, err := network.Dial(fmt.Sprint("127.0.0.1:", options.Port))
	if err != nil {
		return err
	}
	defer socket.Close()
	if _, err := socket.Write(append(lines, '\n')); err != nil {
		return err
	}
	answer, err := bufio.NewReader(socket).ReadString('\n')
	weir.Logf(weir.Info, "answer: %s", answer)
	return err
}
