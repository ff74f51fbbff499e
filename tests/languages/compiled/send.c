/* An output that sends JSON lines to a URL, or else to a port that answers with a line. */
#include <weir.h>

static const char *url;
static uint16_t port;
static weir_buffer lines;

static void configure(void) {
    url = weir_option_str("url", NULL);
    port = (uint16_t)weir_option_int("port", 0);
}

static weir_result over_tcp(void) {
    weir_socket *socket;
    char answer[64];
    size_t len = 0, count = 1;
    weir_append(&lines, "\n", 1);
    const char *error = weir_connect("127.0.0.1", port, &socket);
    if (!error)
        error = weir_send(socket, lines.ptr, lines.len);
    for (; !error && count; len += count)
        error = weir_receive(socket, answer + len, sizeof answer - len, &count);
    weir_close(socket);
    weir_log(WEIR_INFO, "answer: %.*s", (int)len, answer);
    return error ? weir_retry(0, "%s", error) : WEIR_OK;
}

static weir_result deliver(void) {
    lines.len = 0;
    for (weir_event *event; (event = weir_next());) {
        weir_append_json(&lines, weir_record(event));
        weir_append(&lines, "\n", 1);
    }
    if (!url)
        return over_tcp();
    weir_header headers[] = {{"content-type", "application/x-ndjson"}, {0}};
    weir_response response;
    const char *error = weir_http(&(weir_request){"POST", url, headers, lines.ptr, lines.len}, &response);
    if (error)
        return weir_retry(0, "%s", error);
    const char *why = "";
    for (const weir_header *header = response.headers; header->name; header++)
        if (!strcmp(header->name, "x-why"))
            why = header->value;
    return response.status == 200 ? WEIR_OK : weir_retry(10, "%d %s %s", response.status, why, response.body.ptr);
}

WEIR_OUTPUT(.configure = configure, .deliver = deliver);
