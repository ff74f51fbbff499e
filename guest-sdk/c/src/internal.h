/* What the SDK's files share, apart from the bindings. Only weir and the SDK make the msgpack that
 * is read here, so it is known to be well formed. */
#ifndef WEIR_INTERNAL_H
#define WEIR_INTERNAL_H

#include "weir.h"
#include <stdarg.h>
#include <stdlib.h>

/* ---- memory.c ---- */

/* realloc, which ends the instance if there is no memory. */
void *weir__resize(void *memory, size_t size);

/* Makes room for more bytes, and returns where they go. */
static inline char *weir__reserve(weir_buffer *buffer, size_t more) {
    if (!buffer->ptr || buffer->capacity - buffer->len < more) {
        buffer->capacity += (more > buffer->capacity ? more : buffer->capacity) + 16;
        buffer->ptr = weir__resize(buffer->ptr, buffer->capacity);
    }
    return buffer->ptr + buffer->len;
}

/* Memory that lasts until weir__free_all, or for good if weir__keep_all comes first. */
void *weir__alloc(size_t size);
void weir__free_all(void);
void weir__keep_all(void);
/* A copy there, followed by a zero byte. */
weir_str weir__copy(const void *bytes, size_t len);

/* ---- text.c ---- */

bool weir__is_utf8(weir_str text);
/* The text is followed by a zero byte, and valid until the next of these calls. */
weir_str weir__vformat(const char *format, va_list arguments);
/* A copy of that for the interface, where anything but UTF-8 is a trap. */
const char *weir__vmessage(const char *format, va_list arguments);
const char *weir__message(const char *format, ...) WEIR_PRINTF(1);

/* Declares `name` as what `function` makes of the caller's format and arguments. */
#define WEIR__FORMATTED(type, name, function)                                                      \
    va_list arguments;                                                                             \
    va_start(arguments, format);                                                                   \
    type name = function(format, arguments);                                                       \
    va_end(arguments)

/* The first failure or rejection since weir__begin. */
extern struct weir__verdict {
    weir_result result;
    const char *reason;
} weir__verdict;
weir_result weir__note(weir_result result, const char *reason);
#define weir__fault(...) weir__note(WEIR_FAILED, weir__message(__VA_ARGS__))

static inline void weir__begin(void) {
    weir__free_all();
    weir__verdict.result = WEIR_OK;
}

/* What a module's function comes to, given what it returned. */
static inline weir_result weir__outcome(weir_result returned) {
    if (weir__verdict.result == WEIR_OK && returned != WEIR_OK && returned != WEIR_DROP)
        weir__fault("the module returned an error without weir_fail or weir_reject");
    return weir__verdict.result == WEIR_OK ? returned : weir__verdict.result;
}

/* ---- value.c ---- */

/* A scalar or a header. `len` counts the bytes, items or fields at `content`. */
typedef struct {
    weir_kind kind;
    const uint8_t *content;
    size_t len;
} weir__token;

weir__token weir__read(const uint8_t *at);
const uint8_t *weir__skip(const uint8_t *at);
const char *weir__kind_name(weir_value value);

/* Each writes at most WEIR__HEADER bytes, and returns what follows them. */
enum { WEIR__HEADER = 5 };
uint8_t *weir__text_header(uint8_t *out, size_t len);
uint8_t *weir__map_header(uint8_t *out, size_t len);

static inline uint64_t weir__big_endian(const uint8_t *at, size_t width) {
    uint64_t number = 0;
    while (width--)
        number = number << 8 | *at++;
    return number;
}

/* ---- event.c ---- */

typedef struct {
    weir_str key;
    weir_value value;
    /* Where its key's header is, while the key and the value are still side by side. */
    const uint8_t *start;
} weir__field;

struct weir_event {
    const char *tag;
    /* Seconds and nanoseconds, as they are encoded. */
    uint8_t time[8];
    weir__field *fields;
    size_t count, capacity;
    /* No less than the bytes of its fields. */
    size_t size;
    /* Its place in the call, for an output. */
    uint32_t batch, index;
    bool refusable;
};

/* Becomes a view of the entry there, and returns the next. */
const uint8_t *weir__load(weir_event *event, const char *tag, const uint8_t *entry);
void weir__append_entry(weir_buffer *out, const weir_event *event);

#endif
