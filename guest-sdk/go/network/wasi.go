package network

import (
	"errors"
	"io"
)

// A build replaces this file with the one in _wasm.

var errNoSandbox = errors.New("there is no network outside weir's sandbox")

func exchange(Request, bool, string, string) (*Response, error) { return nil, errNoSandbox }

func dial(string, uint16) (io.ReadWriteCloser, error) { return nil, errNoSandbox }
