/* A weir filter. `weir test .` runs it on the events in samples. */
#include <weir.h>

static weir_result classify(weir_event *event) {
    if (weir_is(weir_get(event, "path"), "/healthz"))
        return WEIR_DROP;
    long long status = weir_need_int(event, "status");
    weir_set(event, "status_class", weir_format("%lldxx", status / 100));
    return WEIR_KEEP;
}

WEIR_FILTER(.event = classify, .stateless = true);
