/* The log, counters and state. */
#include "guest.h"
#include <stdio.h>

/* The bindings ask for an object that describes the world. weir adds that itself. */
void __component_type_object_force_link_wit(void) {}

void weir_log(weir_level level, const char *format, ...) {
    WEIR__FORMATTED(const char *, message, weir__vmessage);
    wit_string_t line = weir__lend(message);
    weir_plugin_host_log((uint8_t)(level > WEIR_ERROR ? WEIR_ERROR : level), &line);
}

void weir_count(const char *name, uint64_t amount) {
    wit_string_t text = weir__lend(name);
    weir_plugin_host_count(&text, amount);
}

void weir_gauge(const char *name, double value) {
    wit_string_t text = weir__lend(name);
    weir_plugin_host_gauge(&text, value);
}

weir_node_info weir_node(void) {
    weir_plugin_host_node_info_t node;
    weir_plugin_host_node(&node);
    return (weir_node_info){weir__take(node.name.ptr, node.name.len).ptr,
                            weir__take(node.address.ptr, node.address.len).ptr,
                            weir__take(node.time_zone.ptr, node.time_zone.len).ptr};
}

#define BYTES(text) (&(wit_list_u8_t){(uint8_t *)(text).ptr, (text).len})

bool weir_state_get(weir_str key, weir_str *value) {
    wit_list_u8_t bytes;
    bool found = weir_plugin_state_get(BYTES(key), &bytes);
    if (found)
        *value = weir__take(bytes.ptr, bytes.len);
    return found;
}

bool weir__undoable;

/* The values that the current event has replaced, newest first. A missing one has no `ptr`. */
static struct change {
    struct change *older;
    weir_str key, value;
} *changes;

static void remember(weir_str key) {
    if (!weir__undoable)
        return;
    struct change *change = weir__alloc(sizeof *change);
    *change = (struct change){changes, weir__copy(key.ptr, key.len), {0}};
    weir_state_get(key, &change->value);
    changes = change;
}

static void store(weir_str key, weir_str value) {
    wit_string_t error;
    if (!weir_plugin_state_set(BYTES(key), BYTES(value), &error))
        weir__note(WEIR_FAILED, weir__take(error.ptr, error.len).ptr);
}

void weir_state_set(weir_str key, weir_str value) {
    remember(key);
    store(key, value);
}

void weir_state_delete(weir_str key) {
    remember(key);
    weir_plugin_state_delete(BYTES(key));
}

void weir__settle(bool keep) {
    for (; changes && !keep; changes = changes->older) {
        if (changes->value.ptr)
            store(changes->key, changes->value);
        else
            weir_plugin_state_delete(BYTES(changes->key));
    }
    changes = NULL;
}

void weir_state_scan(weir_str start, bool (*visit)(weir_str key, weir_str value, void *context),
                     void *context) {
    bool more = true;
    for (uint32_t limit = 4; more; limit = limit < 1024 ? 4 * limit : limit) {
        wit_list_tuple2_list_u8_list_u8_t page;
        weir_plugin_state_scan(BYTES(start), limit, &page);
        if (!page.len)
            return;
        for (size_t i = 0; more && i < page.len; i++) {
            start = weir__copy(page.ptr[i].f0.ptr, page.ptr[i].f0.len);
            more = visit(start, weir__copy(page.ptr[i].f1.ptr, page.ptr[i].f1.len), context);
        }
        /* With the zero byte that follows it, it is the next possible key. */
        start.len++;
        wit_list_tuple2_list_u8_list_u8_free(&page);
    }
}

void weir__must(weir_result returned) {
    fflush(stdout);
    if (weir__outcome(returned) >= WEIR_REJECTED) {
        fprintf(stderr, "%s\n", weir__verdict.reason);
        abort();
    }
}

void weir__shut_down(void (*shutdown)(void)) {
    weir__begin();
    if (shutdown)
        shutdown();
    weir__must(WEIR_OK);
}
