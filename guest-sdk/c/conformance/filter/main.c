/* The filter of the conformance suite. The field `do` chooses what it does. */
#include <stdio.h>
#include <stdlib.h>
#include <weir.h>

static const char *label;
static int64_t seen;
static bool armed;

static void configure(void) {
    weir_require_option("label");
    label = weir_option_str("label", "");
    weir_tick_every(weir_option_milliseconds("tick", 0));
}

static weir_result obey(weir_event *event) {
    seen++;
    weir_value action = weir_get(event, "do");
    if (weir_is(action, "drop")) {
        return WEIR_DROP;
    } else if (weir_is(action, "reject")) {
        return weir_reject("not wanted");
    } else if (weir_is(action, "label")) {
        weir_set(event, "label", weir_text(label));
    } else if (weir_is(action, "edit")) {
        weir_remove(event, "gone");
        weir_set(event, "status", weir_text("changed"));
    } else if (weir_is(action, "split")) {
        for (weir_cursor item = weir_each(weir_get(event, "items")); weir_step(&item);) {
            weir_event *part = weir_blank(event);
            weir_set(part, "item", item.value);
            weir_emit(part);
        }
        return WEIR_DROP;
    } else if (weir_is(action, "retag")) {
        weir_set_tag(event, "new.%s", weir_tag(event));
    } else if (weir_is(action, "time")) {
        weir_time time = weir_time_of(event);
        weir_set(event, "seconds", weir_uint(time / WEIR_SECOND));
        weir_set(event, "nanoseconds", weir_uint(time % WEIR_SECOND));
        weir_set_time(event, time + WEIR_SECOND + 1);
    } else if (weir_is(action, "big")) {
        weir_set(event, "next", weir_int(weir_need_int(event, "n") + 1));
    } else if (weir_is(action, "state")) {
        weir_str stored = weir_cstr("0");
        weir_state_get(weir_cstr("total"), &stored);
        long long total = atoll(stored.ptr) + 1;
        weir_as_str(weir_format("%lld", total), &stored);
        weir_state_set(weir_cstr("total"), stored);
        weir_set(event, "total", weir_int(total));
    } else if (weir_is(action, "fail")) {
        weir_state_set(weir_cstr("total"), weir_cstr("999"));
        weir_set(event, "label", weir_text("spoiled"));
        return weir_fail("boom");
    } else if (weir_is(action, "global")) {
        weir_set(event, "seen", weir_int(seen));
    } else if (weir_is(action, "log")) {
        weir_log(WEIR_WARN, "logged");
        puts("printed");
        weir_count("greetings", 2);
        weir_gauge("level", 1.5);
    } else if (weir_is(action, "arm")) {
        armed = true;
        return WEIR_DROP;
    }
    return WEIR_KEEP;
}

static weir_result tick(bool last) {
    if (armed) {
        armed = false;
        weir_event *event = weir_new_event("ticked", weir_now());
        weir_set(event, "last", weir_bool(last));
        weir_emit(event);
    }
    return WEIR_OK;
}

WEIR_FILTER(.configure = configure, .event = obey, .tick = tick);
