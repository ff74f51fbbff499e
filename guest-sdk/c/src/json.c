#include "internal.h"
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

static void add(weir_buffer *out, const char *text) { weir_append(out, text, strlen(text)); }

static void add_quoted(weir_buffer *out, weir_str text) {
    static const char special[] = "\"\\\b\f\n\r\t";
    size_t plain = 0;
    add(out, "\"");
    for (size_t i = 0; i < text.len; i++) {
        uint8_t byte = (uint8_t)text.ptr[i];
        if (byte >= 0x20 && byte != '"' && byte != '\\')
            continue;
        const char *known = memchr(special, byte, sizeof special - 1);
        char escape[8] = {'\\', known ? "\"\\bfnrt"[known - special] : 0};
        if (!known)
            snprintf(escape, sizeof escape, "\\u%04x", byte);
        weir_append(out, text.ptr + plain, i - plain);
        add(out, escape);
        plain = i + 1;
    }
    weir_append(out, text.ptr + plain, text.len - plain);
    add(out, "\"");
}

static void add_base64(weir_buffer *out, const uint8_t *bytes, size_t len) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    add(out, "\"");
    for (size_t at = 0; at < len; at += 3) {
        size_t count = len - at < 3 ? len - at : 3;
        uint64_t bits = weir__big_endian(bytes + at, count) << 8 * (3 - count);
        char group[] = "====";
        for (size_t i = 0; i <= count; i++)
            group[i] = digits[bits >> (18 - 6 * i) & 63];
        add(out, group);
    }
    add(out, "\"");
}

static void add_float(weir_buffer *out, double number) {
    char text[32];
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, number);
        if (strtod(text, NULL) == number)
            break;
    }
    add(out, isfinite(number) ? text : "null");
    if (isfinite(number) && !strpbrk(text, ".e"))
        add(out, ".0");
}

/* Returns what follows the value, so that nesting is read only once. */
static const uint8_t *add_value(weir_buffer *out, const uint8_t *at) {
    weir__token token = weir__read(at);
    if (token.kind >= WEIR_ARRAY) {
        bool keyed = token.kind == WEIR_MAP;
        add(out, keyed ? "{" : "[");
        at = token.content;
        for (size_t i = 0; i < token.len << keyed; i++) {
            add(out, !i ? "" : keyed && i % 2 ? ":" : ",");
            at = add_value(out, at);
        }
        add(out, keyed ? "}" : "]");
        return at;
    }
    weir_value value = {at, (size_t)(token.content - at) + token.len};
    weir_str bytes = {(const char *)token.content, token.len};
    char text[32];
    int64_t whole;
    uint64_t large;
    double number;
    if (token.kind == WEIR_TEXT || (token.kind == WEIR_BINARY && weir__is_utf8(bytes))) {
        add_quoted(out, bytes);
    } else if (token.kind == WEIR_BINARY) {
        add_base64(out, token.content, token.len);
    } else if (token.kind == WEIR_EXTENSION) {
        snprintf(text, sizeof text, "{\"type\":%d,\"data\":", (int8_t)token.content[-1]);
        add(out, text);
        add_base64(out, token.content, token.len);
        add(out, "}");
    } else if (weir_as_int(value, &whole)) {
        weir_append(out, text, (size_t)snprintf(text, sizeof text, "%" PRId64, whole));
    } else if (weir_as_uint(value, &large)) {
        weir_append(out, text, (size_t)snprintf(text, sizeof text, "%" PRIu64, large));
    } else if (weir_as_float(value, &number)) {
        add_float(out, number);
    } else {
        add(out, *at == 0xc3 ? "true" : *at == 0xc2 ? "false" : "null");
    }
    return at + value.len;
}

void weir_append_json(weir_buffer *buffer, weir_value value) {
    add_value(buffer, value.len ? value.ptr : weir_null().ptr);
}
