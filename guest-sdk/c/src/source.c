/* The exports of a source. */
#include "guest.h"
#include <stdio.h>

#define WIT(name) exports_weir_plugin_polling_##name

static const weir_source *const source = &weir_the_source;
static weir_buffer position;
static bool moved;

weir_str weir_position(void) { return weir__copy(position.ptr, position.len); }

void weir_set_position(weir_str to) {
    position.len = 0;
    weir_append(&position, to.ptr, to.len);
    moved = true;
}

bool WIT(configure)(wit_list_u8_t *config, wit_list_u8_t *last, WIT(config_error_t) *error) {
    if (last) {
        weir_append(&position, last->ptr, last->len);
        wit_list_u8_free(last);
    }
    if (!source->poll)
        weir__fault("WEIR_SOURCE needs .poll");
    return weir__configure(config, source->configure, error);
}

bool WIT(poll)(WIT(polled_t) *polled, wit_string_t *error) {
    weir__batches out = {0};
    *polled = (WIT(polled_t)){.delay_milliseconds = 1000};
    weir__begin();
    weir__emitted = &out;
    weir_result result = weir__outcome(source->poll(&polled->delay_milliseconds));
    weir__emitted = NULL;
    fflush(stdout);
    weir_buffer finished = weir__finish(&out);
    WEIR__LIST(polled->batches, finished);
    if (result >= WEIR_REJECTED) {
        WIT(list_batch_free)(&polled->batches);
        *error = weir__give(weir__verdict.reason);
        return false;
    }
    if (moved && position.len) {
        uint8_t *copy = memcpy(weir__resize(NULL, position.len), position.ptr, position.len);
        polled->position.val = (wit_list_u8_t){copy, position.len};
    }
    polled->position.is_some = moved;
    moved = false;
    return true;
}

void WIT(shutdown)(void) { weir__shut_down(source->shutdown); }
