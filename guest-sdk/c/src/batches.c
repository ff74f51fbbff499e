#include "guest.h"

weir__batches *weir__emitted;

static void close_run(weir__batches *batches) {
    if (!batches->tag)
        return;
    weir_buffer *entries = &batches->entries;
    weir_plugin_types_batch_t batch = {weir__give(batches->tag), {(uint8_t *)entries->ptr, entries->len}};
    weir_append(&batches->finished, &batch, sizeof batch);
    free(batches->tag);
    *batches = (weir__batches){.finished = batches->finished};
}

weir_buffer *weir__run(weir__batches *batches, const char *tag) {
    if (!batches->tag || strcmp(batches->tag, tag)) {
        close_run(batches);
        batches->tag = strcpy(weir__resize(NULL, strlen(tag) + 1), tag);
    }
    return &batches->entries;
}

weir_buffer weir__finish(weir__batches *batches) {
    close_run(batches);
    weir_buffer finished = batches->finished;
    batches->finished = (weir_buffer){0};
    return finished;
}

void weir_emit(const weir_event *event) {
    if (weir__emitted)
        weir__append_entry(weir__run(weir__emitted, event->tag), event);
    else
        weir__fault("weir_emit works only for a filter's event, a tick or a poll");
}
