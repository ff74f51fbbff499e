/* A weir output. weir_http and weir_connect reach an origin or a socket that the sandbox grants. */
#include <stdio.h>
#include <weir.h>

static weir_result deliver(void) {
    for (weir_event *event; (event = weir_next());) {
        weir_str message;
        if (weir_as_str(weir_get(event, "message"), &message))
            printf("%s %.*s\n", weir_tag(event), WEIR_PRINT(message));
        else
            weir_refuse(event, "the event has no message");
    }
    /* After weir_retry, weir offers the events again. */
    return WEIR_OK;
}

WEIR_OUTPUT(.deliver = deliver);
