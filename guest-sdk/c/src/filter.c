/* The exports of a filter. */
#include "guest.h"

#define WIT(name) exports_weir_plugin_filtering_##name

static const weir_filter *const filter = &weir_the_filter;
static uint32_t interval;

void weir_tick_every(uint64_t milliseconds) { interval = weir__at_most_32_bits(milliseconds); }

bool WIT(configure)(wit_list_u8_t *config, WIT(traits_t) *traits, WIT(config_error_t) *error) {
    if (!filter->event)
        weir__fault("WEIR_FILTER needs .event");
    bool ready = weir__configure(config, filter->configure, error);
    *traits = (WIT(traits_t)){filter->stateless, {interval && filter->tick, interval}};
    return ready;
}

static void around_group(weir_result (*step)(void)) {
    weir__begin();
    weir__must(step ? step() : WEIR_OK);
}

/* Ends the current event's followers, and passes them on unless `out` is NULL. */
static void move_followers(weir__batches *followers, weir__batches *out) {
    WIT(list_batch_t) runs;
    weir_buffer finished = weir__finish(followers);
    WEIR__LIST(runs, finished);
    for (WIT(batch_t) *run = runs.ptr; out && run < runs.ptr + runs.len; run++) {
        weir_buffer *entries = weir__run(out, weir__copy(run->tag.ptr, run->tag.len).ptr);
        weir_append(entries, run->entries.ptr, run->entries.len);
    }
    WIT(list_batch_free)(&runs);
}

typedef struct {
    weir_buffer passed, rejected, failed;
} lists;

static void process_batch(const WIT(batch_t) *batch, uint32_t number, lists *reply) {
    weir_buffer tag = {0};
    weir_append(&tag, batch->tag.ptr, batch->tag.len);
    weir_append(&tag, "", 1);
    weir__batches out = {0}, followers = {0};
    /* The run of the last event, if that kept its tag, which saves comparing tags. */
    weir_buffer *same = NULL;
    weir_event event = {0};
    weir__emitted = &followers;
    const uint8_t *at = batch->entries.ptr, *end = at + batch->entries.len;
    for (uint32_t index = 0; at < end; index++) {
        weir__begin();
        at = weir__load(&event, tag.ptr, at);
        weir_result result = weir__outcome(filter->event(&event));
        weir__settle(result != WEIR_FAILED);
        if (result == WEIR_KEEP) {
            weir_buffer *run = same && event.tag == tag.ptr ? same : weir__run(&out, event.tag);
            /* Usually the whole batch comes out as one run, a little longer. */
            if (!run->ptr && !out.finished.len)
                weir__reserve(run, batch->entries.len / 4 * 5);
            weir__append_entry(run, &event);
            same = event.tag == tag.ptr ? run : NULL;
        } else if (result != WEIR_DROP) {
            WIT(refusal_t) refusal = {number, index, weir__give(weir__verdict.reason)};
            weir_append(result == WEIR_FAILED ? &reply->failed : &reply->rejected, &refusal, sizeof refusal);
        }
        if (followers.tag) {
            move_followers(&followers, result <= WEIR_DROP ? &out : NULL);
            same = NULL;
        }
    }
    weir__emitted = NULL;

    WIT(list_batch_t) runs;
    weir_buffer finished = weir__finish(&out);
    WEIR__LIST(runs, finished);
    for (size_t i = 0; i < runs.len; i++) {
        WIT(passed_t) passed = {number, {true, runs.ptr[i].tag}, runs.ptr[i].entries};
        if (passed.tag.val.len + 1 == tag.len && !memcmp(passed.tag.val.ptr, tag.ptr, tag.len - 1)) {
            passed.tag.is_some = false;
            wit_string_free(&passed.tag.val);
        }
        weir_append(&reply->passed, &passed, sizeof passed);
    }
    free(runs.ptr);
    free(tag.ptr);
}

void WIT(process)(WIT(list_batch_t) *batches, WIT(reply_t) *reply) {
    lists made = {0};
    around_group(filter->prepare);
    weir__undoable = true;
    for (uint32_t number = 0; number < batches->len; number++)
        process_batch(&batches->ptr[number], number, &made);
    weir__undoable = false;
    around_group(filter->finish);
    WIT(list_batch_free)(batches);
    WEIR__LIST(reply->passed, made.passed);
    WEIR__LIST(reply->rejected, made.rejected);
    WEIR__LIST(reply->failed, made.failed);
}

void WIT(tick)(bool last, WIT(list_batch_t) *batches) {
    weir__batches out = {0};
    weir__begin();
    weir__emitted = &out;
    weir__must(filter->tick ? filter->tick(last) : WEIR_OK);
    weir__emitted = NULL;
    weir_buffer finished = weir__finish(&out);
    WEIR__LIST(*batches, finished);
}

void WIT(shutdown)(void) { weir__shut_down(filter->shutdown); }
