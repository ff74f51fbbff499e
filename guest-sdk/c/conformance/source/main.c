/* The source of the conformance suite. */
#include <stdlib.h>
#include <weir.h>

static int64_t limit;

static void configure(void) {
    weir_require_option("limit");
    limit = weir_option_int("limit", 0);
}

static weir_result count(uint32_t *delay_milliseconds) {
    long long n = atoll(weir_position().ptr);
    *delay_milliseconds = n < limit ? 1 : 100;
    if (n < limit) {
        weir_event *event = weir_new_event("counted", weir_now());
        weir_set(event, "n", weir_int(n + 1));
        weir_emit(event);
        weir_str position;
        weir_as_str(weir_format("%lld", n + 1), &position);
        weir_set_position(position);
    }
    return WEIR_OK;
}

WEIR_SOURCE(.configure = configure, .poll = count);
