/* Reading and writing msgpack. */
#include "internal.h"

static weir__token sized(weir_kind kind, const uint8_t *at, size_t width) {
    const uint8_t *content = at + 1 + width + (kind == WEIR_EXTENSION);
    return (weir__token){kind, content, (size_t)weir__big_endian(at + 1, width)};
}

static inline __attribute__((always_inline)) weir__token token(const uint8_t *at) {
    unsigned marker = *at;
    if ((marker & 0xe0) == 0xa0)
        return (weir__token){WEIR_TEXT, at + 1, marker & 0x1f};
    if (marker < 0x80 || marker >= 0xe0)
        return (weir__token){WEIR_INT, at, 1};
    if (marker < 0xa0)
        return (weir__token){marker < 0x90 ? WEIR_MAP : WEIR_ARRAY, at + 1, marker & 0x0f};
    switch (marker) {
    case 0xc2: case 0xc3:
        return (weir__token){WEIR_BOOL, at, 1};
    case 0xc4: case 0xc5: case 0xc6:
        return sized(WEIR_BINARY, at, 1u << (marker - 0xc4));
    case 0xc7: case 0xc8: case 0xc9:
        return sized(WEIR_EXTENSION, at, 1u << (marker - 0xc7));
    case 0xca: case 0xcb:
        return (weir__token){WEIR_FLOAT, at + 1, 4u << (marker - 0xca)};
    case 0xcc: case 0xcd: case 0xce: case 0xcf: case 0xd0: case 0xd1: case 0xd2: case 0xd3:
        return (weir__token){WEIR_INT, at + 1, 1u << (marker & 3)};
    case 0xd4: case 0xd5: case 0xd6: case 0xd7: case 0xd8:
        return (weir__token){WEIR_EXTENSION, at + 2, 1u << (marker - 0xd4)};
    case 0xd9:
        return (weir__token){WEIR_TEXT, at + 2, at[1]};
    case 0xda: case 0xdb:
        return sized(WEIR_TEXT, at, 2u << (marker - 0xda));
    case 0xdc: case 0xdd:
        return sized(WEIR_ARRAY, at, 2u << (marker - 0xdc));
    case 0xde: case 0xdf:
        return sized(WEIR_MAP, at, 2u << (marker - 0xde));
    default:
        return (weir__token){WEIR_NULL, at, 1};
    }
}

weir__token weir__read(const uint8_t *at) { return token(at); }

const uint8_t *weir__skip(const uint8_t *at) {
    size_t left = 1;
    do {
        weir__token next = token(at);
        at = next.content;
        if (next.kind < WEIR_ARRAY)
            at += next.len;
        else
            left += next.kind == WEIR_MAP ? 2 * next.len : next.len;
    } while (--left);
    return at;
}

static weir__token open_value(weir_value value) {
    return value.len ? token(value.ptr) : (weir__token){WEIR_MISSING, NULL, 0};
}

weir_kind weir_kind_of(weir_value value) { return open_value(value).kind; }

const char *weir__kind_name(weir_value value) {
    static const char *const names[] = {"missing", "null", "a boolean", "an integer", "a float",
                                        "text", "binary", "an extension", "an array", "a map"};
    return names[weir_kind_of(value)];
}

static bool content(weir_value value, weir_kind kind, weir_str *out) {
    weir__token own = open_value(value);
    if (own.kind == kind)
        *out = (weir_str){(const char *)own.content, own.len};
    return own.kind == kind;
}

bool weir_as_str(weir_value value, weir_str *out) { return content(value, WEIR_TEXT, out); }

bool weir_as_bytes(weir_value value, weir_str *out) {
    return content(value, WEIR_BINARY, out) || content(value, WEIR_TEXT, out);
}

bool weir_as_bool(weir_value value, bool *out) {
    bool fits = weir_kind_of(value) == WEIR_BOOL;
    if (fits)
        *out = *value.ptr == 0xc3;
    return fits;
}

bool weir_as_int(weir_value value, int64_t *out) {
    weir__token own = open_value(value);
    if (own.kind != WEIR_INT || (*value.ptr == 0xcf && *own.content >= 0x80))
        return false;
    uint64_t bits = weir__big_endian(own.content, own.len);
    size_t unused = *value.ptr >= 0xd0 ? 64 - 8 * own.len : 0;
    *out = (int64_t)(bits << unused) >> unused;
    return true;
}

bool weir_as_uint(weir_value value, uint64_t *out) {
    int64_t number;
    if (value.len && *value.ptr == 0xcf)
        *out = weir__big_endian(value.ptr + 1, 8);
    else if (weir_as_int(value, &number) && number >= 0)
        *out = (uint64_t)number;
    else
        return false;
    return true;
}

bool weir_as_float(weir_value value, double *out) {
    weir__token own = open_value(value);
    union { uint32_t bits; float number; } single;
    union { uint64_t bits; double number; int64_t whole; } wide;
    if (own.kind == WEIR_FLOAT && own.len == 4) {
        single.bits = (uint32_t)weir__big_endian(own.content, 4);
        *out = single.number;
    } else if (own.kind == WEIR_FLOAT) {
        wide.bits = weir__big_endian(own.content, 8);
        *out = wide.number;
    } else if (weir_as_int(value, &wide.whole)) {
        *out = (double)wide.whole;
    } else if (weir_as_uint(value, &wide.bits)) {
        *out = (double)wide.bits;
    } else {
        return false;
    }
    return true;
}

weir_cursor weir_each(weir_value container) {
    weir__token own = open_value(container);
    size_t left = own.kind >= WEIR_ARRAY ? own.len : 0;
    return (weir_cursor){{"", 0}, {0}, left, own.content, own.kind == WEIR_MAP};
}

bool weir_step(weir_cursor *cursor) {
    if (!cursor->left)
        return false;
    const uint8_t *at = cursor->next;
    if (cursor->keyed) {
        weir__token key = weir__read(at);
        cursor->key = (weir_str){(const char *)key.content, key.len};
        at = key.content + key.len;
    }
    cursor->next = weir__skip(at);
    cursor->value = (weir_value){at, (size_t)(cursor->next - at)};
    cursor->left--;
    return true;
}

weir_value weir_member(weir_value map, const char *key) {
    size_t len = strlen(key);
    for (weir_cursor at = weir_each(map); at.keyed && weir_step(&at);)
        if (at.key.len == len && !memcmp(at.key.ptr, key, len))
            return at.value;
    return (weir_value){0};
}

static uint8_t *put(uint8_t *out, unsigned marker, uint64_t number, size_t width) {
    *out++ = (uint8_t)marker;
    while (width--)
        *out++ = (uint8_t)(number >> 8 * width);
    return out;
}

/* Writes a marker for a two-byte length, or the one after it for four bytes. */
static uint8_t *put_length(uint8_t *out, unsigned marker, size_t len) {
    return len <= UINT16_MAX ? put(out, marker, len, 2) : put(out, marker + 1, len, 4);
}

uint8_t *weir__text_header(uint8_t *out, size_t len) {
    if (len < 32)
        return put(out, 0xa0 | (unsigned)len, 0, 0);
    return len <= UINT8_MAX ? put(out, 0xd9, len, 1) : put_length(out, 0xda, len);
}

uint8_t *weir__map_header(uint8_t *out, size_t len) {
    return len < 16 ? put(out, 0x80 | (unsigned)len, 0, 0) : put_length(out, 0xde, len);
}

static weir_value scalar(unsigned marker, uint64_t number, size_t width) {
    uint8_t *out = weir__alloc(1 + width);
    put(out, marker, number, width);
    return (weir_value){out, 1 + width};
}

weir_value weir_null(void) { return scalar(0xc0, 0, 0); }

weir_value weir_bool(bool truth) { return scalar(0xc2 + truth, 0, 0); }

weir_value weir_uint(uint64_t number) {
    if (number <= INT8_MAX)
        return scalar((unsigned)number, 0, 0);
    unsigned step = (unsigned)((number > UINT8_MAX) + (number > UINT16_MAX) + (number > UINT32_MAX));
    return scalar(0xcc + step, number, 1u << step);
}

weir_value weir_int(int64_t number) {
    if (number >= 0)
        return weir_uint((uint64_t)number);
    if (number >= -32)
        return scalar((uint8_t)number, 0, 0);
    unsigned step = (unsigned)((number < INT8_MIN) + (number < INT16_MIN) + (number < INT32_MIN));
    return scalar(0xd0 + step, (uint64_t)number, 1u << step);
}

weir_value weir_float(double number) {
    uint64_t bits;
    memcpy(&bits, &number, 8);
    return scalar(0xcb, bits, 8);
}

static weir_value followed_by(uint8_t *start, uint8_t *end, const void *bytes, size_t len) {
    if (len)
        memcpy(end, bytes, len);
    return (weir_value){start, (size_t)(end - start) + len};
}

weir_value weir_text_n(weir_str text) {
    if (!weir__is_utf8(text)) {
        weir__fault("a string is not UTF-8: cut it between characters, or use weir_binary");
        text.len = 0;
    }
    uint8_t *out = weir__alloc(WEIR__HEADER + text.len);
    return followed_by(out, weir__text_header(out, text.len), text.ptr, text.len);
}

weir_value weir_format(const char *format, ...) {
    WEIR__FORMATTED(weir_str, text, weir__vformat);
    return weir_text_n(text);
}

weir_value weir_binary(const void *bytes, size_t len) {
    uint8_t *out = weir__alloc(WEIR__HEADER + len);
    uint8_t *end = len <= UINT8_MAX ? put(out, 0xc4, len, 1) : put_length(out, 0xc5, len);
    return followed_by(out, end, bytes, len);
}

weir_value weir_array(const weir_value *items, size_t count) {
    size_t size = WEIR__HEADER + count;
    for (size_t i = 0; i < count; i++)
        size += items[i].len;
    uint8_t *out = weir__alloc(size);
    uint8_t *end = count < 16 ? put(out, 0x90 | (unsigned)count, 0, 0) : put_length(out, 0xdc, count);
    for (size_t i = 0; i < count; i++) {
        weir_value item = items[i].len ? items[i] : weir_null();
        end = (uint8_t *)memcpy(end, item.ptr, item.len) + item.len;
    }
    return (weir_value){out, (size_t)(end - out)};
}
