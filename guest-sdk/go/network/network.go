// Package network reaches what the sandbox grants: HTTP origins with allow-http, and TCP with
// allow-tcp. Packages net and net/http cannot connect from WebAssembly.
//
// Each call blocks the whole instance, for at most the sandbox's timeout. The network is closed
// while main runs.
package network

import (
	"fmt"
	"io"
	"strconv"
	"strings"
)

// LargestBody is the most that is read of a response, in bytes.
const LargestBody = 16 << 20

// Request is an HTTP request.
type Request struct {
	Method string // GET if empty
	URL    string // already escaped
	Header map[string]string
	Body   []byte
}

// Response is a whole HTTP response.
type Response struct {
	Status int
	Header map[string]string // by lowercase name; repeated ones are joined with ", "
	Body   []byte
}

// Do sends a request, over TLS for https. It follows no redirect, and any status is a response.
func Do(request Request) (*Response, error) {
	scheme, rest, _ := strings.Cut(request.URL, "://")
	if scheme = strings.ToLower(scheme); scheme != "http" && scheme != "https" {
		return nil, fmt.Errorf("a URL starts with http:// or https://")
	}
	rest, _, _ = strings.Cut(rest, "#")
	end := strings.IndexAny(rest+"/", "/?")
	authority, path := rest[:end], "/"+strings.TrimPrefix(rest[end:], "/")
	if strings.Contains(authority, "@") {
		return nil, fmt.Errorf("a URL cannot hold a login: use the Authorization header")
	}
	response, err := exchange(request, scheme == "https", authority, path)
	if err != nil {
		// The path and the query may hold a secret.
		return nil, fmt.Errorf("%s://%s: %w", scheme, authority, err)
	}
	return response, nil
}

// Post is [Do] for a POST.
func Post(url, contentType string, body []byte) (*Response, error) {
	return Do(Request{"POST", url, map[string]string{"content-type": contentType}, body})
}

// Dial opens a plain TCP connection to "host:port".
func Dial(address string) (io.ReadWriteCloser, error) {
	colon := strings.LastIndexByte(address, ':')
	port, err := strconv.ParseUint(address[colon+1:], 10, 16)
	if colon < 0 || err != nil {
		return nil, fmt.Errorf("%q is not host:port", address)
	}
	connection, err := dial(strings.Trim(address[:colon], "[]"), uint16(port))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", address, err)
	}
	return connection, nil
}
