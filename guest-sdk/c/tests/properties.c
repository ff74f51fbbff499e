/* Seeded checks of the code that needs no host, built for this machine with sanitizers. */
#include "../src/internal.h"
#include <stdio.h>

static uint64_t seed, state;

#define CHECK(condition)                                                                           \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "seed %d, line %d: %s\n", (int)seed, __LINE__, #condition);            \
            exit(1);                                                                               \
        }                                                                                          \
    } while (0)

static uint64_t bits(void) {
    uint64_t mixed = state += UINT64_C(0x9e3779b97f4a7c15);
    mixed = (mixed ^ mixed >> 32) * UINT64_C(0xd6e8feb86659fd93);
    return mixed ^ mixed >> 32;
}

static size_t below(size_t limit) { return (size_t)(bits() % limit); }

static bool same(weir_value a, weir_value b) {
    return a.len == b.len && (!a.len || !memcmp(a.ptr, b.ptr, a.len));
}

/* ---- Any encoding of any value, written without the SDK's encoder ---- */

static void put(weir_buffer *out, size_t marker, uint64_t number, size_t width) {
    weir_append(out, &(uint8_t){(uint8_t)marker}, 1);
    while (width--)
        weir_append(out, &(uint8_t){(uint8_t)(number >> 8 * width)}, 1);
}

/* `marker` is that for a length of one byte, whether or not `least` allows that form. */
static void header(weir_buffer *out, size_t len, size_t fix, size_t fixes, size_t marker, size_t least) {
    for (;;) {
        size_t step = below(4);
        if (step == 3 && len < fixes) {
            put(out, fix | len, 0, 0);
            return;
        } else if (step < 3 && step >= least && len < UINT64_C(1) << (8 << step)) {
            put(out, marker + step, len, 1u << step);
            return;
        }
    }
}

static void fill(weir_buffer *out, int byte, size_t len) {
    memset(weir__reserve(out, len), byte, len);
    out->len += len;
}

static size_t any_length(void) {
    static const size_t edges[] = {0, 1, 2, 3, 15, 16, 31, 32, 255, 256};
    return below(300) ? edges[below(10)] : 65535 + below(2);
}

static const char *key_of(size_t number) {
    return weir__message("%.*s%d", number % 3 ? 1 : 40, "kkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkk", (int)number);
}

static void put_key(weir_buffer *out, const char *key) {
    header(out, strlen(key), 0xa0, 32, 0xd9, 0);
    weir_append(out, key, strlen(key));
}

static weir_kind put_any(weir_buffer *out, int depth) {
    size_t len = any_length(), step = below(4);
    weir_kind kind = (weir_kind)(WEIR_NULL + below(depth ? 9 : 7));
    if (kind == WEIR_NULL || kind == WEIR_BOOL) {
        put(out, kind == WEIR_NULL ? 0xc0 : 0xc2 + step % 2, 0, 0);
    } else if (kind == WEIR_INT && below(3)) {
        put(out, 0xcc + 4 * below(2) + step, bits(), 1u << step);
    } else if (kind == WEIR_INT) {
        put(out, (0xe0 + below(160)) & 0xff, 0, 0);
    } else if (kind == WEIR_FLOAT) {
        put(out, 0xca + step % 2, bits(), 4u << step % 2);
    } else if (kind == WEIR_TEXT || kind == WEIR_BINARY) {
        header(out, len, 0xa0, kind == WEIR_TEXT ? 32 : 0, kind == WEIR_TEXT ? 0xd9 : 0xc4, 0);
        fill(out, kind == WEIR_TEXT ? 'x' : 0xff, len);
    } else if (kind == WEIR_EXTENSION && below(2)) {
        header(out, len, 0, 0, 0xc7, 0);
        fill(out, 1, 1 + len);
    } else if (kind == WEIR_EXTENSION) {
        step = below(5);
        put(out, 0xd4 + step, 0, 0);
        fill(out, 1, 1 + (1u << step));
    } else {
        len %= 18;
        header(out, len, kind == WEIR_MAP ? 0x80 : 0x90, 16, kind == WEIR_MAP ? 0xdd : 0xdb, 1);
        for (size_t i = 0; i < len; i++) {
            if (kind == WEIR_MAP)
                put_key(out, key_of(i));
            put_any(out, depth - 1);
        }
    }
    return kind;
}

/* Also checks that it is read as its kind and length, within a block of just its size. */
static weir_value any_value(void) {
    weir_buffer raw = {0}, json = {0};
    weir_kind kind = put_any(&raw, 2);
    weir_value value = {weir__resize(raw.ptr, raw.len), raw.len};
    CHECK(weir_kind_of(value) == kind && weir__skip(value.ptr) == value.ptr + value.len);
    weir_append_json(&json, value);
    weir_str copy = weir__copy(value.ptr, value.len);
    weir_release(value);
    free(json.ptr);
    return (weir_value){(const uint8_t *)copy.ptr, copy.len};
}

static const char *json_of(weir_value value) {
    weir_buffer json = {0};
    weir_append_json(&json, value);
    const char *text = weir__copy(json.ptr, json.len).ptr;
    free(json.ptr);
    return text;
}

/* ---- Properties ---- */

static void edits_act_as_on_a_list_and_leave_other_fields_their_bytes(void) {
    struct { size_t key; weir_value value; } model[64];
    size_t count = below(24);
    weir_buffer entry = {0}, out = {0};
    weir_append(&entry, "\x92\xd7\0\xff\0\0\1\0\0\0\2", 11);
    header(&entry, count, 0x80, 16, 0xdd, 1);
    for (size_t i = 0; i < count; i++) {
        model[i].key = i;
        model[i].value = any_value();
        put_key(&entry, key_of(i));
        weir_append(&entry, model[i].value.ptr, model[i].value.len);
    }
    weir_event event = {0}, back = {0};
    CHECK(weir__load(&event, "tag", (uint8_t *)entry.ptr) == (uint8_t *)entry.ptr + entry.len);
    for (size_t edits = below(30); edits; edits--) {
        size_t key = below(40), at = 0;
        while (at < count && model[at].key != key)
            at++;
        if (below(3)) {
            count += at == count;
            model[at].key = key;
            weir_set(&event, key_of(key), model[at].value = any_value());
        } else {
            CHECK(same(weir_remove(&event, key_of(key)), at < count ? model[at].value : (weir_value){0}));
            if (at < count)
                memmove(model + at, model + at + 1, (--count - at) * sizeof *model);
        }
    }
    weir__append_entry(&out, below(2) ? &event : weir_copy(&event));
    CHECK(weir__load(&back, "tag", (uint8_t *)out.ptr) == (uint8_t *)out.ptr + out.len);
    CHECK(weir_time_of(&back) == 0xff000001 * WEIR_SECOND + 2 && back.count == count);
    weir_cursor field = weir_each(weir_record(&back));
    for (size_t i = 0; weir_step(&field); i++) {
        CHECK(!strcmp(weir__copy(field.key.ptr, field.key.len).ptr, key_of(model[i].key)));
        CHECK(same(field.value, model[i].value) && same(weir_get_n(&event, field.key), field.value));
    }
    free(entry.ptr);
    free(out.ptr);
}

static void numbers_come_back_exactly(void) {
    uint64_t large = (UINT64_C(1) << below(64)) + below(3) - 1, unsigned_back;
    int64_t whole = (int64_t)(below(2) ? large : -large), signed_back;
    CHECK(weir_as_int(weir_int(whole), &signed_back) && signed_back == whole);
    CHECK(weir_as_uint(weir_int(whole), &unsigned_back) == (whole >= 0));
    CHECK(weir_as_uint(weir_uint(large), &unsigned_back) && unsigned_back == large);
    CHECK(weir_as_int(weir_uint(large), &signed_back) == (large <= INT64_MAX));
    CHECK(strtoll(json_of(weir_int(whole)), NULL, 10) == whole);
    double number = (double)whole / (double)(1 + below(10)), back;
    CHECK(weir_as_float(weir_float(number), &back) && back == number);
    CHECK(strtod(json_of(weir_float(number)), NULL) == number && strpbrk(json_of(weir_float(number)), ".e"));
}

static void text_and_binary_come_back_at_every_length(void) {
    weir_buffer text = {0};
    weir_str back;
    fill(&text, 'x', any_length());
    weir_value both[] = {weir_text_n((weir_str){text.ptr, text.len}), weir_binary(text.ptr, text.len)};
    for (weir_cursor item = weir_each(weir_array(both, 2)); weir_step(&item);)
        CHECK(weir_as_bytes(item.value, &back) && back.len == text.len && !memcmp(back.ptr, text.ptr, back.len));
    free(text.ptr);
}

static void the_quick_format_agrees_with_printf(void) {
    char expected[200];
    long long wide = below(9) ? (long long)bits() >> below(64) : INT64_MIN;
    int narrow = (int)wide, most = (int)below(8) - 2;
    snprintf(expected, sizeof expected, "%d:%lld %.*s%s", narrow, wide, most, "abcd", "é");
    CHECK(weir_is(weir_format("%d:%lld %.*s%s", narrow, wide, most, "abcd", "é"), expected));
    snprintf(expected, sizeof expected, "%s %5d%%", "a", narrow);
    CHECK(weir_is(weir_format("%s %5d%%", "a", narrow), expected));
}

static void only_utf8_is_text(void) {
    static const char *const good[] = {"a", "\xc2\x80", "\xe0\xa0\x80", "\xed\x9f\xbf", "\xf4\x8f\xbf\xbf"};
    static const char *const bad[] = {"\x80", "\xc1\xbf", "\xe0\x9f\xbf", "\xed\xa0\x80", "\xf4\x90\x80\x80",
                                      "\xf0\x8f\xbf\xbf", "\xe2\x82", "\xff"};
    int before = (int)below(20);
    weir_format("%*s%s", before, "", good[below(5)]);
    CHECK(weir__verdict.result == WEIR_OK);
    CHECK(weir__is_utf8(weir_cstr(weir__message("%*s%s", before, "", bad[below(8)]))));
    weir_format("%*s%s%s", before, "", bad[below(8)], below(2) ? "z" : "");
    CHECK(weir__verdict.result == WEIR_FAILED);
}

int main(void) {
    for (seed = 0; seed < 500; seed++) {
        state = seed << 32;
        weir__begin();
        edits_act_as_on_a_list_and_leave_other_fields_their_bytes();
        numbers_come_back_exactly();
        text_and_binary_come_back_at_every_length();
        the_quick_format_agrees_with_printf();
        only_utf8_is_text();
    }
    CHECK(!strcmp(json_of(weir_text("\"\\\n\x1f")), "\"\\\"\\\\\\n\\u001f\""));
    CHECK(!strcmp(json_of(weir_binary("\xff\xfe\xfd\xfc", 4)), "\"//79/A==\""));
}
