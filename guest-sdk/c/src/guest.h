/* What the SDK's files share that needs the bindings, which a build generates as wit.h and wit.c.
 * An export owns its arguments, and the bindings free what it returns. */
#ifndef WEIR_GUEST_H
#define WEIR_GUEST_H

#include "internal.h"
#include "wit.h"

static inline wit_string_t weir__lend(const char *text) {
    return (wit_string_t){(uint8_t *)text, strlen(text)};
}

static inline wit_string_t weir__give(const char *text) {
    size_t len = strlen(text);
    return (wit_string_t){len ? memcpy(weir__resize(NULL, len), text, len) : NULL, len};
}

/* Moves a string or a list from the host to weir__alloc's memory. An empty one owns nothing. */
static inline weir_str weir__take(uint8_t *bytes, size_t len) {
    weir_str copy = weir__copy(bytes, len);
    if (len)
        free(bytes);
    return copy;
}

static inline uint32_t weir__at_most_32_bits(uint64_t number) {
    return number > UINT32_MAX ? UINT32_MAX : (uint32_t)number;
}

/* Hands a buffer of items to a list of the bindings. */
#define WEIR__LIST(list, buffer)                                                                   \
    ((list).ptr = (void *)(buffer).ptr, (list).len = (buffer).len / sizeof *(list).ptr)

/* options.c: runs the module's `configure`, if it has one. */
bool weir__configure(wit_list_u8_t *config, void (*configure)(void),
                     weir_plugin_types_config_error_t *error);

/* host.c: while `weir__undoable` is set, changes to state are noted until weir__settle. */
extern bool weir__undoable;
void weir__settle(bool keep);
/* Ends the instance after a failure, where the interface has no other way to say so. */
void weir__must(weir_result returned);
void weir__shut_down(void (*shutdown)(void));

/* batches.c: events on their way out, in runs that share a tag. */
typedef struct {
    weir_buffer finished; /* of weir_plugin_types_batch_t */
    char *tag;
    weir_buffer entries;
} weir__batches;

/* Where weir_emit puts events. It is a failure while this is NULL. */
extern weir__batches *weir__emitted;
/* The entries of the last run, which is a new one unless it has this tag. */
weir_buffer *weir__run(weir__batches *batches, const char *tag);
/* Takes all the runs. */
weir_buffer weir__finish(weir__batches *batches);

#endif
