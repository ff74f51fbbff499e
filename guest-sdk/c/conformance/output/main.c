/* The output of the conformance suite. */
#include <stdio.h>
#include <weir.h>

static const char *label;
static bool retried;

static void configure(void) {
    weir_require_option("label");
    label = weir_option_str("label", "");
}

static weir_result deliver(void) {
    for (weir_event *event; (event = weir_next());) {
        weir_value action = weir_get(event, "do");
        if (weir_is(action, "refuse")) {
            weir_refuse(event, "not wanted");
        } else if (weir_is(action, "retry") && !retried) {
            retried = true;
            return weir_retry(0, "not yet");
        } else {
            weir_str message = weir_need_str(event, "message");
            printf("%s %s %.*s\n", label, weir_tag(event), WEIR_PRINT(message));
        }
    }
    return WEIR_OK;
}

WEIR_OUTPUT(.configure = configure, .deliver = deliver);
