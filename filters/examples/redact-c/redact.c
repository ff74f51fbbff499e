/* Drops health checks, hides the last octet of the client's address, and adds a status class. */
#include <weir.h>

static weir_result redact(weir_event *event) {
    if (weir_is(weir_get(event, "path"), "/healthz"))
        return WEIR_DROP;
    weir_str network = weir_need_str(event, "remote_addr");
    while (network.len && network.ptr[network.len - 1] != '.')
        network.len--;
    if (!network.len)
        return weir_reject("remote_addr is not an IPv4 address");
    weir_set(event, "remote_addr", weir_format("%.*s0", WEIR_PRINT(network)));
    long long status = weir_need_int(event, "status");
    weir_set(event, "status_class", weir_format("%lldxx", status / 100));
    return WEIR_KEEP;
}

WEIR_FILTER(.event = redact, .stateless = true);
