package network

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"weir/internal/abi"
	"weir/internal/module"
	handler "weir/internal/wit/wasi_http_outgoing_handler"
	http "weir/internal/wit/wasi_http_types"
	poll "weir/internal/wit/wasi_io_poll"
	streams "weir/internal/wit/wasi_io_streams"
	instance "weir/internal/wit/wasi_sockets_instance_network"
	lookup "weir/internal/wit/wasi_sockets_ip_name_lookup"
	sockets "weir/internal/wit/wasi_sockets_network"
	tcp "weir/internal/wit/wasi_sockets_tcp"
	create "weir/internal/wit/wasi_sockets_tcp_create_socket"
)

// WASI traps if a resource is dropped before those that were made from it, so every one is dropped
// here, in order, and none is left to the collector.

func wait(ready *poll.Pollable) {
	ready.Block()
	ready.Drop()
}

func streamError(failure streams.StreamError, closed error) error {
	if failure.Tag() == streams.StreamErrorClosed {
		return closed
	}
	cause := failure.LastOperationFailed()
	defer cause.Drop()
	return errors.New(strings.Clone(cause.ToDebugString()))
}

type reader struct{ in *streams.InputStream }

func (r reader) Read(buffer []byte) (count int, err error) {
	for count == 0 && err == nil && len(buffer) > 0 {
		abi.Borrow(func() {
			read := r.in.BlockingRead(uint64(min(len(buffer), 64<<10)))
			if count = copy(buffer, read.Value); read.Failed {
				err = streamError(read.Failure, io.EOF)
			}
		})
	}
	return count, err
}

type writer struct{ out *streams.OutputStream }

func (w writer) Write(data []byte) (count int, err error) {
	// The most that WASI takes in one blocking write.
	for piece := range slices.Chunk(data, 4096) {
		if wrote := w.out.BlockingWriteAndFlush(piece); wrote.Failed {
			abi.Borrow(func() { err = streamError(wrote.Failure, io.ErrClosedPipe) })
			break
		}
		count += len(piece)
	}
	return count, err
}

func httpError(code http.ErrorCode) error {
	if code.Tag() == http.ErrorCodeHttpRequestDenied {
		return errors.New("the sandbox's allow-http does not grant this origin")
	} else if code.Tag() == http.ErrorCodeInternalError && code.InternalError().Value != "" {
		return errors.New(strings.Clone(code.InternalError().Value))
	}
	return errors.New(httpErrors[code.Tag()])
}

func socketError(code sockets.ErrorCode) error {
	if code == sockets.ErrorCodeAccessDenied {
		return errors.New("the sandbox's allow-tcp does not grant this address")
	}
	return errors.New(socketErrors[code])
}

func prepare(request Request, secure bool, authority, path string) (*http.OutgoingRequest, error) {
	header := map[string]string{}
	for name, value := range request.Header {
		header[strings.ToLower(name)] = value
	}
	method := module.Text(cmp.Or(request.Method, "GET"))
	if len(request.Body) > 0 || method != "GET" && method != "HEAD" {
		header["content-length"] = strconv.Itoa(len(request.Body))
	}
	fields := http.MakeFields()
	defer fields.Drop()
	for _, name := range slices.Sorted(maps.Keys(header)) {
		if fields.Append(module.Text(name), abi.Bytes(header[name])).Failed {
			return nil, fmt.Errorf("the header %q is not valid, or cannot be set", name)
		}
	}
	scheme := http.MakeSchemeHttp()
	if secure {
		scheme = http.MakeSchemeHttps()
	}
	outgoing := http.MakeOutgoingRequest(fields)
	if outgoing.SetMethod(http.MakeMethodOther(method)).Failed ||
		outgoing.SetScheme(abi.Some(scheme)).Failed ||
		outgoing.SetAuthority(abi.Some(module.Text(authority))).Failed ||
		outgoing.SetPathWithQuery(abi.Some(module.Text(path))).Failed {
		outgoing.Drop()
		return nil, errors.New("the method or the URL is not valid")
	}
	return outgoing, nil
}

func exchange(request Request, secure bool, authority, path string) (*Response, error) {
	outgoing, err := prepare(request, secure, authority, path)
	if err != nil {
		return nil, err
	}
	body := outgoing.Body().Value
	defer body.Drop()
	var future *http.FutureIncomingResponse
	abi.Borrow(func() {
		started := handler.Handle(outgoing, abi.None[*http.RequestOptions]())
		if future = started.Value; started.Failed {
			err = httpError(started.Failure)
		}
	})
	if err != nil {
		return nil, err
	}
	defer future.Drop()

	// If the body cannot be sent, the response or its error says why.
	stream := body.Write().Value
	_, _ = writer{stream}.Write(request.Body)
	stream.Drop()
	abi.Borrow(func() { http.OutgoingBodyFinish(body, abi.None[*http.Fields]()) })

	wait(future.Subscribe())
	var incoming *http.IncomingResponse
	abi.Borrow(func() {
		answer := future.Get().Value.Value
		if incoming = answer.Value; answer.Failed {
			err = httpError(answer.Failure)
		}
	})
	if err != nil {
		return nil, err
	}
	defer incoming.Drop()
	return receive(incoming)
}

func receive(incoming *http.IncomingResponse) (*Response, error) {
	response := &Response{Status: int(incoming.Status()), Header: map[string]string{}}
	fields := incoming.Headers()
	abi.Borrow(func() {
		for _, field := range fields.Entries() {
			name, value := strings.Clone(strings.ToLower(field.F0)), string(field.F1)
			if earlier, repeated := response.Header[name]; repeated {
				value = earlier + ", " + value
			}
			response.Header[name] = value
		}
	})
	fields.Drop()
	body := incoming.Consume().Value
	defer body.Drop()
	stream := body.Stream().Value
	defer stream.Drop()
	var err error
	response.Body, err = io.ReadAll(io.LimitReader(reader{stream}, LargestBody+1))
	if len(response.Body) > LargestBody {
		err = errors.New("the response is larger than 16 MiB")
	}
	return response, err
}

type connection struct {
	reader
	writer
	socket *tcp.TcpSocket
}

func (c connection) Close() error {
	c.in.Drop()
	c.out.Drop()
	c.socket.Drop()
	return nil
}

func dial(host string, port uint16) (io.ReadWriteCloser, error) {
	network := instance.InstanceNetwork()
	defer network.Drop()
	resolved := lookup.ResolveAddresses(network, module.Text(host))
	if resolved.Failed {
		return nil, socketError(resolved.Failure)
	}
	addresses := resolved.Value
	defer addresses.Drop()
	wait(addresses.Subscribe())
	for code := sockets.ErrorCodeNameUnresolvable; ; {
		next := addresses.ResolveNextAddress()
		if next.Failed {
			return nil, socketError(next.Failure)
		} else if next.Value.Case == abi.OptionNone {
			return nil, socketError(code)
		}
		var opened *connection
		if opened, code = connect(network, next.Value.Value, port); opened != nil {
			return opened, nil
		}
	}
}

func connect(network *sockets.Network, ip sockets.IpAddress, port uint16) (*connection, sockets.ErrorCode) {
	family, address := sockets.IpAddressFamilyIpv4, sockets.IpSocketAddress{}
	if ip.Tag() == sockets.IpAddressIpv4 {
		address = sockets.MakeIpSocketAddressIpv4(sockets.Ipv4SocketAddress{Port: port, Address: ip.Ipv4()})
	} else {
		family = sockets.IpAddressFamilyIpv6
		address = sockets.MakeIpSocketAddressIpv6(sockets.Ipv6SocketAddress{Port: port, Address: ip.Ipv6()})
	}
	created := create.CreateTcpSocket(family)
	if created.Failed {
		return nil, created.Failure
	}
	socket := created.Value
	if started := socket.StartConnect(network, address); started.Failed {
		socket.Drop()
		return nil, started.Failure
	}
	wait(socket.Subscribe())
	finished := socket.FinishConnect()
	if finished.Failed {
		socket.Drop()
		return nil, finished.Failure
	}
	return &connection{reader{finished.Value.F0}, writer{finished.Value.F1}, socket}, 0
}
