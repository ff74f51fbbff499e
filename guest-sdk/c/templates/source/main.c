/* A weir source, which counts. It goes on from its position after a restart. */
#include <stdio.h>
#include <stdlib.h>
#include <weir.h>

static weir_result count_one(uint32_t *delay_milliseconds) {
    long long count = atoll(weir_position().ptr) + 1;
    weir_event *event = weir_new_event("example.count", weir_now());
    weir_set(event, "count", weir_int(count));
    weir_emit(event);

    char position[24];
    snprintf(position, sizeof position, "%lld", count);
    weir_set_position(weir_cstr(position));
    *delay_milliseconds = 1000;
    return WEIR_OK;
}

WEIR_SOURCE(.poll = count_one);
