/* The C SDK for weir's modules. One source file names the module's functions with WEIR_FILTER,
 * WEIR_OUTPUT or WEIR_SOURCE. Standard output and error go to the module's log.
 *
 * Memory: every value, string and event that the SDK returns is the SDK's, and is valid until the
 * module's function returns. Those from `configure` last for good. See weir_keep.
 *
 * Errors: a call that cannot do its job notes why and returns something harmless. When the module's
 * function returns, the first such failure takes the place of its result. */
#ifndef WEIR_H
#define WEIR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define WEIR_PRINTF(at) __attribute__((format(printf, at, at + 1)))

/* Bytes that need not end in a zero. Print them with "%.*s" and WEIR_PRINT(text). */
typedef struct {
    const char *ptr;
    size_t len;
} weir_str;
#define WEIR_PRINT(text) (int)(text).len, (text).ptr

static inline weir_str weir_cstr(const char *text) { return (weir_str){text, strlen(text)}; }

/* A growing buffer, which starts as {0}. The module frees its `ptr`. */
typedef struct {
    char *ptr;
    size_t len, capacity;
} weir_buffer;
void weir_append(weir_buffer *buffer, const void *bytes, size_t len);

/* ---- Results ---- */

/* WEIR_KEEP and WEIR_DROP are for filters. The last two come from weir_reject and weir_fail. */
typedef enum { WEIR_OK, WEIR_KEEP = WEIR_OK, WEIR_DROP, WEIR_REJECTED, WEIR_FAILED } weir_result;

/* Makes a filter's event a dead letter on purpose. */
weir_result weir_reject(const char *format, ...) WEIR_PRINTF(1);

/* Fails a filter's event, a tick, a delivery or a poll. The reason names the line. */
#define weir_fail(...) weir_fail_at(__func__, __FILE_NAME__, __LINE__, __VA_ARGS__)
weir_result weir_fail_at(const char *function, const char *file, int line, const char *format, ...)
    WEIR_PRINTF(4);

/* ---- Values ---- */

/* One encoded value, which is decoded only when it is read. {0} is a missing one. */
typedef struct {
    const uint8_t *ptr;
    size_t len;
} weir_value;

typedef enum {
    WEIR_MISSING, WEIR_NULL, WEIR_BOOL, WEIR_INT, WEIR_FLOAT,
    WEIR_TEXT, WEIR_BINARY, WEIR_EXTENSION, WEIR_ARRAY, WEIR_MAP,
} weir_kind;

weir_kind weir_kind_of(weir_value value);

/* Each of these returns whether the value is of that kind and fits, and else leaves `out` alone. */
bool weir_as_str(weir_value value, weir_str *out);
bool weir_as_bytes(weir_value value, weir_str *out); /* binary or text */
bool weir_as_int(weir_value value, int64_t *out);
bool weir_as_uint(weir_value value, uint64_t *out);
bool weir_as_float(weir_value value, double *out); /* any number */
bool weir_as_bool(weir_value value, bool *out);

/* Whether it is this text. */
static inline bool weir_is(weir_value value, const char *text) {
    weir_str own;
    return weir_as_str(value, &own) && own.len == strlen(text) && !memcmp(own.ptr, text, own.len);
}

/* A map's field. It is missing if this is no map, so calls can be nested. */
weir_value weir_member(weir_value map, const char *key);

/* for (weir_cursor at = weir_each(value); weir_step(&at);) use(at.key, at.value);
 * visits a map's fields or an array's items, and nothing in another kind. */
typedef struct {
    weir_str key; /* empty in an array */
    weir_value value;
    size_t left;
    const uint8_t *next;
    bool keyed;
} weir_cursor;
weir_cursor weir_each(weir_value container);
bool weir_step(weir_cursor *cursor);

/* New values. Text that is not UTF-8 is a failure. weir_record makes a map. */
weir_value weir_null(void);
weir_value weir_bool(bool truth);
weir_value weir_int(int64_t number);
weir_value weir_uint(uint64_t number);
weir_value weir_float(double number);
weir_value weir_text_n(weir_str text);
static inline weir_value weir_text(const char *text) { return weir_text_n(weir_cstr(text)); }
weir_value weir_format(const char *format, ...) WEIR_PRINTF(1);
weir_value weir_binary(const void *bytes, size_t len);
weir_value weir_array(const weir_value *items, size_t count);

/* A copy that lasts until weir_release. An event that it is set in must be passed on first. */
weir_value weir_keep(weir_value value);
void weir_release(weir_value kept);

/* Appends JSON. A float that is not finite becomes null. Binary becomes a string: its text if it is
 * UTF-8, and base64 otherwise. */
void weir_append_json(weir_buffer *buffer, weir_value value);

/* ---- Events ---- */

/* A tag, a time and a record. The fields that are left alone are copied as bytes. */
typedef struct weir_event weir_event;

/* Nanoseconds since 1970, up to the year 2106. */
typedef uint64_t weir_time;
#define WEIR_SECOND UINT64_C(1000000000)
weir_time weir_now(void);

weir_event *weir_new_event(const char *tag, weir_time time);
weir_event *weir_blank(const weir_event *event); /* its tag and time, and no fields */
weir_event *weir_copy(const weir_event *event);

const char *weir_tag(const weir_event *event);
/* A tag is at most 1,024 bytes, with no control characters. */
void weir_set_tag(weir_event *event, const char *format, ...) WEIR_PRINTF(2);
weir_time weir_time_of(const weir_event *event);
void weir_set_time(weir_event *event, weir_time time);

/* A field that is set keeps its place, and a new one comes last. A missing value is set as null.
 * weir_remove returns the value that it removed. */
weir_value weir_get_n(const weir_event *event, weir_str key);
void weir_set_n(weir_event *event, weir_str key, weir_value value);
weir_value weir_remove_n(weir_event *event, weir_str key);
static inline weir_value weir_get(const weir_event *event, const char *key) {
    return weir_get_n(event, weir_cstr(key));
}
static inline void weir_set(weir_event *event, const char *key, weir_value value) {
    weir_set_n(event, weir_cstr(key), value);
}
static inline weir_value weir_remove(weir_event *event, const char *key) {
    return weir_remove_n(event, weir_cstr(key));
}

/* The same for a nested field: weir_set_at(event, WEIR_PATH("user", "name"), value). The maps on
 * the way are made, and anything else in the way is a failure. */
#define WEIR_PATH(...) ((const char *const[]){__VA_ARGS__, NULL})
void weir_set_at(weir_event *event, const char *const *path, weir_value value);
weir_value weir_remove_at(weir_event *event, const char *const *path);

/* A field, or else "" or 0 and a failure that says what is there instead. */
weir_str weir_need_str(const weir_event *event, const char *key);
int64_t weir_need_int(const weir_event *event, const char *key);
double weir_need_float(const weir_event *event, const char *key);

/* All the fields that it has now, as a map. */
weir_value weir_record(const weir_event *event);

/* Passes on an event as it is now, from a tick, a poll or a filter. In a filter it follows the
 * current event, also if that is dropped, but not if that fails or is rejected. */
void weir_emit(const weir_event *event);

/* ---- Options, for `configure` ---- */

/* Each returns an option, or `fallback` if it is not given. weir shows the line of one that is of
 * the wrong kind, or that none of these was asked for. */
weir_value weir_option(const char *key);
const char *weir_option_str(const char *key, const char *fallback);
int64_t weir_option_int(const char *key, int64_t fallback);
double weir_option_float(const char *key, double fallback);
bool weir_option_bool(const char *key, bool fallback);
uint64_t weir_option_milliseconds(const char *key, uint64_t fallback); /* "250ms", "1h30m" */
uint64_t weir_option_size(const char *key, uint64_t fallback);         /* 512, "10kB", "64MiB" */
/* For weir_step: an option's items, or its lone value. */
weir_cursor weir_option_list(const char *key);

void weir_require_option(const char *key);
void weir_refuse_option(const char *key, const char *format, ...) WEIR_PRINTF(2);

/* ---- The node ---- */

typedef enum { WEIR_DEBUG, WEIR_INFO, WEIR_WARN, WEIR_ERROR } weir_level;
void weir_log(weir_level level, const char *format, ...) WEIR_PRINTF(2);

/* A name is up to 64 letters, digits and underscores. */
void weir_count(const char *name, uint64_t amount);
void weir_gauge(const char *name, double value);

typedef struct {
    const char *name, *address, *time_zone;
} weir_node_info;
weir_node_info weir_node(void);

/* Keys and values that are committed with the events that changed them, and survive traps, new
 * versions and restarts. Those of an event that fails are undone. A value that is read is followed
 * by a zero byte. Setting is a failure past max-state, in `configure` and `shutdown`, and in a
 * stateless filter. */
bool weir_state_get(weir_str key, weir_str *value);
void weir_state_set(weir_str key, weir_str value);
void weir_state_delete(weir_str key);
/* Visits the keys from `start` on in byte order, until `visit` returns false. */
void weir_state_scan(weir_str start, bool (*visit)(weir_str key, weir_str value, void *context),
                     void *context);

/* ---- The network, as far as allow-http and allow-tcp grant it ----
 * Each call blocks, and returns NULL or the text of an error. It is closed in `configure`. */

typedef struct {
    const char *name, *value;
} weir_header;

typedef struct {
    const char *method;         /* GET if NULL */
    const char *url;            /* http or https, already escaped */
    const weir_header *headers; /* NULL, or ended by {0} */
    const void *body;
    size_t body_len;
} weir_request;

typedef struct {
    int status;
    const weir_header *headers; /* with lowercase names, ended by {0} */
    weir_str body;              /* at most 16 MiB, followed by a zero byte */
} weir_response;

/* Follows no redirect, and any status is a response. */
const char *weir_http(const weir_request *request, weir_response *response);

/* A plain TCP connection, which lasts until weir_close. */
typedef struct weir_socket weir_socket;
const char *weir_connect(const char *host, uint16_t port, weir_socket **socket);
const char *weir_send(weir_socket *socket, const void *bytes, size_t len);
/* Waits for at least one byte. `*count` is 0 once the peer has closed. */
const char *weir_receive(weir_socket *socket, void *bytes, size_t capacity, size_t *count);
void weir_close(weir_socket *socket);

/* ---- Filters ---- */

typedef struct {
    weir_result (*event)(weir_event *event);
    /* The rest is optional. This promises that no event depends on an earlier one. */
    bool stateless;
    void (*configure)(void);
    /* Before and after each group of events. If one fails, the events are run again one by one. */
    weir_result (*prepare)(void), (*finish)(void);
    /* With `last`, no more input will come, and it is called until it emits nothing. */
    weir_result (*tick)(bool last);
    void (*shutdown)(void);
} weir_filter;
extern const weir_filter weir_the_filter;
#define WEIR_FILTER(...) const weir_filter weir_the_filter = {__VA_ARGS__}

/* Sets the interval of `tick`, from `configure`. 0 is never, and weir takes at least 10. */
void weir_tick_every(uint64_t milliseconds);

/* ---- Outputs ---- */

typedef struct {
    /* With WEIR_OK, every event that is not refused is safe at its destination. After a failure,
     * weir offers all of them again. */
    weir_result (*deliver)(void);
    void (*configure)(void), (*shutdown)(void);
} weir_output;
extern const weir_output weir_the_output;
#define WEIR_OUTPUT(...) const weir_output weir_the_output = {__VA_ARGS__}

/* The next event to deliver, or NULL after the last. */
weir_event *weir_next(void);
/* Makes one that weir_next returned a dead letter: it will never be taken. */
void weir_refuse(weir_event *event, const char *format, ...) WEIR_PRINTF(2);
/* Fails the delivery. Unless `milliseconds` is 0, weir waits that long and not its own back-off. */
weir_result weir_retry(uint64_t milliseconds, const char *format, ...) WEIR_PRINTF(2);

/* ---- Sources ---- */

typedef struct {
    /* Emits the events that are there now, and sets how long to wait, which starts as 1000. After a
     * failure they are discarded, and a new instance starts from the last position. */
    weir_result (*poll)(uint32_t *delay_milliseconds);
    void (*configure)(void), (*shutdown)(void);
} weir_source;
extern const weir_source weir_the_source;
#define WEIR_SOURCE(...) const weir_source weir_the_source = {__VA_ARGS__}

/* The last position that was set, also before a restart, followed by a zero byte; "" at first. */
weir_str weir_position(void);
/* Sets what weir commits with the events of this poll: up to 64 KiB. */
void weir_set_position(weir_str position);

#endif
