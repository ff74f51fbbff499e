/* A filter that uses what the conformance suite does not. */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <weir.h>

static weir_value words[8];
static size_t word_count;
static uint64_t size, wait, seen;

static void configure(void) {
    for (weir_cursor at = weir_option_list("words"); word_count < 8 && weir_step(&at);)
        words[word_count++] = at.value;
    size = weir_option_size("max-size", 0);
    wait = weir_option_milliseconds("wait", 0);
}

static bool count_key(weir_str key, weir_str value, void *count) {
    *(int64_t *)count += key.len && value.len;
    return true;
}

__attribute__((noinline)) static void crash(void) { assert(!seen); }

static weir_result obey(weir_event *event) {
    seen++;
    weir_value action = weir_remove(event, "do");
    if (weir_is(action, "options")) {
        weir_set(event, "words", weir_array(words, word_count));
        weir_set(event, "size", weir_uint(size));
        weir_set(event, "wait", weir_uint(wait));
    } else if (weir_is(action, "nest")) {
        weir_set_at(event, WEIR_PATH("a", "b", "c"), weir_remove_at(event, WEIR_PATH("a", "old")));
    } else if (weir_is(action, "twin")) {
        weir_event *twin = weir_copy(event);
        weir_set_tag(twin, "twin");
        weir_emit(twin);
        weir_set(event, "n", weir_int(weir_need_int(event, "n") + 1));
    } else if (weir_is(action, "cut")) {
        weir_set(event, "cut", weir_format("%.*s", 1, "é"));
    } else if (weir_is(action, "store")) {
        weir_state_set(weir_need_str(event, "key"), weir_cstr("v"));
    } else if (weir_is(action, "scan")) {
        int64_t count = 0;
        weir_state_scan(weir_cstr("k"), count_key, &count);
        weir_set(event, "count", weir_int(count));
        weir_set(event, "zone", weir_text(weir_node().time_zone));
    } else if (weir_is(action, "outside")) {
        char word[16];
        FILE *file = fopen("data/word", "r");
        if (!file)
            return weir_fail("cannot open the file");
        weir_set(event, "file", weir_text_n((weir_str){word, fread(word, 1, sizeof word, file)}));
        fclose(file);
        weir_set(event, "site", weir_text(getenv("SITE")));
    } else if (weir_is(action, "seen")) {
        weir_set(event, "seen", weir_uint(seen));
    } else if (weir_is(action, "crash")) {
        crash();
    }
    return WEIR_KEEP;
}

WEIR_FILTER(.configure = configure, .event = obey);
