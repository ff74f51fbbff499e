/* The exports of an output. */
#include "guest.h"
#include <stdio.h>

#define WIT(name) exports_weir_plugin_delivering_##name

static const weir_output *const output = &weir_the_output;

static struct delivery {
    WIT(list_batch_t) batches;
    /* The place of the next event, and its batch's tag. */
    uint32_t batch, index;
    size_t offset;
    const char *tag;
    weir_buffer refusals;
    uint32_t delay;
} call;

bool WIT(configure)(wit_list_u8_t *config, WIT(config_error_t) *error) {
    if (!output->deliver)
        weir__fault("WEIR_OUTPUT needs .deliver");
    return weir__configure(config, output->configure, error);
}

weir_event *weir_next(void) {
    for (; call.batch < call.batches.len; call.batch++, call.index = 0, call.offset = 0) {
        const WIT(batch_t) *batch = &call.batches.ptr[call.batch];
        if (call.offset == batch->entries.len)
            continue;
        if (!call.offset)
            call.tag = weir__copy(batch->tag.ptr, batch->tag.len).ptr;
        weir_event *event = weir__alloc(sizeof *event);
        *event = (weir_event){.batch = call.batch, .index = call.index++, .refusable = true};
        const uint8_t *entries = batch->entries.ptr;
        call.offset = (size_t)(weir__load(event, call.tag, entries + call.offset) - entries);
        return event;
    }
    return NULL;
}

void weir_refuse(weir_event *event, const char *format, ...) {
    WEIR__FORMATTED(const char *, reason, weir__vmessage);
    /* weir takes no reply that names an event twice. */
    if (event->refusable) {
        WIT(refusal_t) refusal = {event->batch, event->index, weir__give(reason)};
        weir_append(&call.refusals, &refusal, sizeof refusal);
    }
    event->refusable = false;
}

weir_result weir_retry(uint64_t milliseconds, const char *format, ...) {
    WEIR__FORMATTED(const char *, reason, weir__vmessage);
    call.delay = weir__at_most_32_bits(milliseconds);
    return weir__note(WEIR_FAILED, reason);
}

void WIT(deliver)(WIT(list_batch_t) *batches, WIT(outcome_t) *outcome) {
    weir__begin();
    call.batches = *batches;
    weir_result result = output->deliver();
    /* With allow-stdout, that is the destination. */
    if (fflush(stdout) || ferror(stdout))
        weir__fault("cannot write to standard output");
    clearerr(stdout);
    WIT(list_refusal_t) refusals;
    WEIR__LIST(refusals, call.refusals);
    if (weir__outcome(result) >= WEIR_REJECTED) {
        WIT(list_refusal_free)(&refusals);
        outcome->tag = EXPORTS_WEIR_PLUGIN_DELIVERING_OUTCOME_RETRY;
        outcome->val.retry = (WIT(retry_t)){weir__give(weir__verdict.reason), {call.delay > 0, call.delay}};
    } else if (refusals.len) {
        outcome->tag = EXPORTS_WEIR_PLUGIN_DELIVERING_OUTCOME_REFUSED;
        outcome->val.refused = refusals;
    } else {
        outcome->tag = EXPORTS_WEIR_PLUGIN_DELIVERING_OUTCOME_DELIVERED;
    }
    WIT(list_batch_free)(batches);
    call = (struct delivery){0};
}

void WIT(shutdown)(void) { weir__shut_down(output->shutdown); }
