// A program that knows nothing of weir.
// It writes nothing until its input has ended.
package main

import (
	"bufio"
	"encoding/json"
	"io"
	"log"
	"os"
)

func main() {
	out := bufio.NewWriterSize(os.Stdout, 16<<20)
	defer out.Flush()
	log.SetFlags(0)
	for in := json.NewDecoder(os.Stdin); ; {
		var record struct{ N int }
		if err := in.Decode(&record); err == io.EOF {
			return
		} else if err != nil {
			log.Fatal(err)
		}
		if err := json.NewEncoder(out).Encode(map[string]int{"twice": 2 * record.N}); err != nil {
			log.Fatal(err)
		}
	}
}
