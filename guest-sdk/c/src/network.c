/* HTTP and TCP through WASI, which traps if a resource is dropped before those made from it. */
#include "guest.h"
#include "wit_errors.h"
#include <strings.h>

#define HTTP(name) wasi_http_types_##name
#define IO(name) wasi_io_streams_##name
#define LOOKUP(name) wasi_sockets_ip_name_lookup_##name
#define NET(name) wasi_sockets_network_##name
#define TCP(name) wasi_sockets_tcp_##name

enum { LARGEST_BODY = 16 << 20, LARGEST_READ = 64 << 10, LARGEST_WRITE = 4096 };

static void wait_for(wasi_io_poll_own_pollable_t ready) {
    wasi_io_poll_method_pollable_block(wasi_io_poll_borrow_pollable(ready));
    wasi_io_poll_pollable_drop_own(ready);
}

static const char *stream_error(IO(stream_error_t) error, const char *closed) {
    if (error.tag == WASI_IO_STREAMS_STREAM_ERROR_CLOSED)
        return closed;
    wit_string_t text;
    wasi_io_error_own_error_t cause = error.val.last_operation_failed;
    wasi_io_error_method_error_to_debug_string(wasi_io_error_borrow_error(cause), &text);
    wasi_io_error_error_drop_own(cause);
    return weir__take(text.ptr, text.len).ptr;
}

static const char *write_all(IO(own_output_stream_t) stream, const void *bytes, size_t len) {
    for (size_t at = 0; at < len; at += LARGEST_WRITE) {
        wit_list_u8_t piece = {(uint8_t *)bytes + at, len - at < LARGEST_WRITE ? len - at : LARGEST_WRITE};
        IO(stream_error_t) error;
        if (!IO(method_output_stream_blocking_write_and_flush)(IO(borrow_output_stream)(stream), &piece, &error))
            return stream_error(error, "the connection is closed");
    }
    return NULL;
}

static const char *read_some(IO(own_input_stream_t) stream, void *bytes, size_t capacity, size_t *count) {
    uint64_t most = capacity < LARGEST_READ ? capacity : LARGEST_READ;
    for (*count = 0; !*count && capacity;) {
        wit_list_u8_t piece;
        IO(stream_error_t) error;
        if (!IO(method_input_stream_blocking_read)(IO(borrow_input_stream)(stream), most, &piece, &error))
            return stream_error(error, NULL);
        memcpy(bytes, piece.ptr, *count = piece.len);
        wit_list_u8_free(&piece);
    }
    return NULL;
}

/* ---- HTTP ---- */

static const char *http_error(HTTP(error_code_t) *code) {
    const char *text = http_errors[code->tag];
    if (code->tag == WASI_HTTP_TYPES_ERROR_CODE_HTTP_REQUEST_DENIED)
        text = "the sandbox's allow-http does not grant this origin";
    else if (code->tag == WASI_HTTP_TYPES_ERROR_CODE_INTERNAL_ERROR && code->val.internal_error.is_some)
        text = weir__copy(code->val.internal_error.val.ptr, code->val.internal_error.val.len).ptr;
    HTTP(error_code_free)(code);
    return text;
}

static bool add_header(HTTP(own_fields_t) fields, const char *name, const char *value) {
    wit_string_t key = weir__lend(weir__message("%s", name));
    HTTP(header_error_t) error;
    wit_list_u8_t bytes = {(uint8_t *)value, strlen(value)};
    return HTTP(method_fields_append)(HTTP(borrow_fields)(fields), &key, &bytes, &error);
}

static const char *prepare(const weir_request *request, bool secure, weir_str authority,
                           HTTP(own_outgoing_request_t) *outgoing) {
    const char *verb = weir__message("%s", request->method ? request->method : "GET");
    HTTP(own_fields_t) fields = HTTP(constructor_fields)();
    for (const weir_header *header = request->headers; header && header->name; header++) {
        if (strcasecmp(header->name, "content-length") && !add_header(fields, header->name, header->value)) {
            HTTP(fields_drop_own)(fields);
            return weir__message("the header \"%s\" is not valid, or cannot be set", header->name);
        }
    }
    if (request->body_len || (strcmp(verb, "GET") && strcmp(verb, "HEAD")))
        add_header(fields, "content-length", weir__message("%lld", (long long)request->body_len));

    const char *rest = authority.ptr + authority.len;
    rest += *rest == '/';
    wit_string_t path = weir__lend(weir__message("/%.*s", (int)strcspn(rest, "#"), rest));
    wit_string_t host = weir__lend(weir__message("%.*s", WEIR_PRINT(authority)));
    HTTP(method_t) method = {WASI_HTTP_TYPES_METHOD_OTHER, {weir__lend(verb)}};
    HTTP(scheme_t) scheme = {.tag = secure ? WASI_HTTP_TYPES_SCHEME_HTTPS : WASI_HTTP_TYPES_SCHEME_HTTP};
    *outgoing = HTTP(constructor_outgoing_request)(fields);
    HTTP(borrow_outgoing_request_t) own = HTTP(borrow_outgoing_request)(*outgoing);
    if (HTTP(method_outgoing_request_set_method)(own, &method) &&
        HTTP(method_outgoing_request_set_scheme)(own, &scheme) &&
        HTTP(method_outgoing_request_set_authority)(own, &host) &&
        HTTP(method_outgoing_request_set_path_with_query)(own, &path))
        return NULL;
    HTTP(outgoing_request_drop_own)(*outgoing);
    return "the method or the URL is not valid";
}

static const char *receive(HTTP(borrow_incoming_response_t) incoming, weir_response *response) {
    HTTP(own_fields_t) fields = HTTP(method_incoming_response_headers)(incoming);
    wit_list_tuple2_string_list_u8_t entries;
    HTTP(method_fields_entries)(HTTP(borrow_fields)(fields), &entries);
    weir_header *headers = weir__alloc((entries.len + 1) * sizeof *headers);
    for (size_t i = 0; i < entries.len; i++) {
        headers[i].name = weir__copy(entries.ptr[i].f0.ptr, entries.ptr[i].f0.len).ptr;
        headers[i].value = weir__copy(entries.ptr[i].f1.ptr, entries.ptr[i].f1.len).ptr;
    }
    headers[entries.len] = (weir_header){0};
    wit_list_tuple2_string_list_u8_free(&entries);
    HTTP(fields_drop_own)(fields);

    HTTP(own_incoming_body_t) body;
    IO(own_input_stream_t) stream;
    HTTP(method_incoming_response_consume)(incoming, &body);
    HTTP(method_incoming_body_stream)(HTTP(borrow_incoming_body)(body), &stream);
    weir_buffer bytes = {0};
    const char *error = NULL;
    for (size_t count = 1; count && !error;) {
        error = read_some(stream, weir__reserve(&bytes, LARGEST_READ), LARGEST_READ, &count);
        if ((bytes.len += count) > LARGEST_BODY)
            error = "the response is larger than 16 MiB";
    }
    IO(input_stream_drop_own)(stream);
    HTTP(incoming_body_drop_own)(body);
    if (!error) {
        int status = HTTP(method_incoming_response_status)(incoming);
        *response = (weir_response){status, headers, weir__copy(bytes.ptr, bytes.len)};
    }
    free(bytes.ptr);
    return error;
}

static const char *exchange(HTTP(own_outgoing_request_t) outgoing, const weir_request *request,
                            weir_response *response) {
    HTTP(own_outgoing_body_t) body;
    HTTP(own_future_incoming_response_t) future;
    HTTP(error_code_t) code;
    HTTP(method_outgoing_request_body)(HTTP(borrow_outgoing_request)(outgoing), &body);
    if (!wasi_http_outgoing_handler_handle(outgoing, NULL, &future, &code)) {
        HTTP(outgoing_body_drop_own)(body);
        return http_error(&code);
    }

    /* If the body cannot be sent, the response or its error says why. */
    IO(own_output_stream_t) stream;
    HTTP(method_outgoing_body_write)(HTTP(borrow_outgoing_body)(body), &stream);
    write_all(stream, request->body, request->body_len);
    IO(output_stream_drop_own)(stream);
    if (!HTTP(static_outgoing_body_finish)(body, NULL, &code))
        HTTP(error_code_free)(&code);

    HTTP(result_result_own_incoming_response_error_code_void_t) answer;
    HTTP(borrow_future_incoming_response_t) awaited = HTTP(borrow_future_incoming_response)(future);
    wait_for(HTTP(method_future_incoming_response_subscribe)(awaited));
    HTTP(method_future_incoming_response_get)(awaited, &answer);
    const char *error;
    if (answer.val.ok.is_err) {
        error = http_error(&answer.val.ok.val.err);
    } else {
        error = receive(HTTP(borrow_incoming_response)(answer.val.ok.val.ok), response);
        HTTP(incoming_response_drop_own)(answer.val.ok.val.ok);
    }
    HTTP(future_incoming_response_drop_own)(future);
    return error;
}

const char *weir_http(const weir_request *request, weir_response *response) {
    *response = (weir_response){.body = {"", 0}};
    const char *url = request->url ? request->url : "";
    bool secure = !strncasecmp(url, "https://", 8);
    if (!secure && strncasecmp(url, "http://", 7))
        return "a URL starts with http:// or https://";
    weir_str authority = {url + 7 + secure, strcspn(url + 7 + secure, "/?#")};
    if (memchr(authority.ptr, '@', authority.len))
        return "a URL cannot hold a login: use the Authorization header";
    HTTP(own_outgoing_request_t) outgoing;
    const char *error = prepare(request, secure, authority, &outgoing);
    if (!error)
        error = exchange(outgoing, request, response);
    /* The path and the query may hold a secret. */
    return error ? weir__message("%.*s: %s", (int)(authority.ptr + authority.len - url), url, error) : NULL;
}

/* ---- TCP ---- */

struct weir_socket {
    TCP(own_tcp_socket_t) socket;
    TCP(tuple2_own_input_stream_own_output_stream_t) streams;
};

static bool connect_to(NET(borrow_network_t) network, NET(ip_address_t) ip, uint16_t port,
                       weir_socket *opened, NET(error_code_t) *code) {
    /* The three types number IPv4 and IPv6 alike. */
    NET(ip_socket_address_t) address = {.tag = ip.tag};
    if (ip.tag == WASI_SOCKETS_NETWORK_IP_ADDRESS_IPV4)
        address.val.ipv4 = (NET(ipv4_socket_address_t)){port, ip.val.ipv4};
    else
        address.val.ipv6 = (NET(ipv6_socket_address_t)){.port = port, .address = ip.val.ipv6};
    if (!wasi_sockets_tcp_create_socket_create_tcp_socket(ip.tag, &opened->socket, code))
        return false;
    TCP(borrow_tcp_socket_t) socket = TCP(borrow_tcp_socket)(opened->socket);
    if (TCP(method_tcp_socket_start_connect)(socket, network, &address, code)) {
        wait_for(TCP(method_tcp_socket_subscribe)(socket));
        if (TCP(method_tcp_socket_finish_connect)(socket, &opened->streams, code))
            return true;
    }
    TCP(tcp_socket_drop_own)(opened->socket);
    return false;
}

const char *weir_connect(const char *host, uint16_t port, weir_socket **socket) {
    NET(own_network_t) own = wasi_sockets_instance_network_instance_network();
    NET(borrow_network_t) network = NET(borrow_network)(own);
    NET(error_code_t) code = WASI_SOCKETS_NETWORK_ERROR_CODE_NAME_UNRESOLVABLE;
    wit_string_t name = weir__lend(weir__message("%s", host));
    LOOKUP(own_resolve_address_stream_t) lookup;
    weir_socket opened;
    bool connected = false;
    if (LOOKUP(resolve_addresses)(network, &name, &lookup, &code)) {
        LOOKUP(borrow_resolve_address_stream_t) found = LOOKUP(borrow_resolve_address_stream)(lookup);
        LOOKUP(option_ip_address_t) next;
        wait_for(LOOKUP(method_resolve_address_stream_subscribe)(found));
        while (!connected && LOOKUP(method_resolve_address_stream_resolve_next_address)(found, &next, &code) &&
               next.is_some)
            connected = connect_to(network, next.val, port, &opened, &code);
        LOOKUP(resolve_address_stream_drop_own)(lookup);
    }
    NET(network_drop_own)(own);
    *socket = connected ? memcpy(weir__resize(NULL, sizeof opened), &opened, sizeof opened) : NULL;
    if (connected)
        return NULL;
    bool denied = code == WASI_SOCKETS_NETWORK_ERROR_CODE_ACCESS_DENIED;
    const char *why = denied ? "the sandbox's allow-tcp does not grant this address" : socket_errors[code];
    return weir__message("%s:%d: %s", host, port, why);
}

const char *weir_send(weir_socket *socket, const void *bytes, size_t len) {
    return write_all(socket->streams.f1, bytes, len);
}

const char *weir_receive(weir_socket *socket, void *bytes, size_t capacity, size_t *count) {
    return read_some(socket->streams.f0, bytes, capacity, count);
}

void weir_close(weir_socket *socket) {
    if (!socket)
        return;
    IO(input_stream_drop_own)(socket->streams.f0);
    IO(output_stream_drop_own)(socket->streams.f1);
    TCP(tcp_socket_drop_own)(socket->socket);
    free(socket);
}
