/* Formatting, UTF-8, and the reasons of failures. */
#include "internal.h"
#include <stdio.h>

/* The length of the character at the start, or 0 if that is not UTF-8. */
static size_t character(const uint8_t *at, size_t left) {
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    if (*at < 0x80)
        return 1;
    size_t len = *at >= 0xf0 ? 4 : *at >= 0xe0 ? 3 : 2;
    if (*at < 0xc0 || *at > 0xf4 || len > left)
        return 0;
    uint32_t point = *at & (0x7fu >> len);
    for (size_t i = 1; i < len; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (at[i] & 0x3f);
    }
    return point >= least[len] && point <= 0x10ffff && (point < 0xd800 || point > 0xdfff) ? len : 0;
}

/* The length of the part at the start that is UTF-8. */
static size_t valid_prefix(weir_str text) {
    size_t at = 0;
    for (uint64_t word; at + 8 <= text.len; at += 8) {
        memcpy(&word, text.ptr + at, 8);
        if (word & UINT64_C(0x8080808080808080))
            break;
    }
    for (size_t len = 1; len && at < text.len; at += len)
        len = character((const uint8_t *)text.ptr + at, text.len - at);
    return at;
}

bool weir__is_utf8(weir_str text) { return valid_prefix(text) == text.len; }

static weir_buffer formatted;

static void add_byte(char byte) {
    *weir__reserve(&formatted, 1) = byte;
    formatted.len++;
}

static void add_decimal(long long number) {
    char digits[20];
    size_t count = 0;
    unsigned long long size = (unsigned long long)number;
    if (number < 0) {
        add_byte('-');
        size = -size;
    }
    do
        digits[count++] = (char)('0' + size % 10);
    while (size /= 10);
    while (count)
        add_byte(digits[--count]);
}

/* Formats with %s, %.*s, %d and %lld alone, where vsnprintf costs as much as a whole filter. */
static bool format_simply(const char *format, va_list arguments) {
    for (; *format; format++) {
        if (*format != '%') {
            add_byte(*format);
        } else if (format[1] == 'd') {
            add_decimal(va_arg(arguments, int));
            format++;
        } else if (format[1] == 'l' && format[2] == 'l' && (format[3] == 'd' || format[3] == 'i')) {
            add_decimal(va_arg(arguments, long long));
            format += 3;
        } else if (format[1] == 's' || (format[1] == '.' && format[2] == '*' && format[3] == 's')) {
            size_t most = format[1] == 's' ? SIZE_MAX : (size_t)va_arg(arguments, int);
            const char *text = va_arg(arguments, const char *);
            for (; text && most && *text; most--)
                add_byte(*text++);
            format += format[1] == 's' ? 1 : 3;
        } else {
            return false;
        }
    }
    return true;
}

weir_str weir__vformat(const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    formatted.len = 0;
    bool done = format_simply(format, again);
    va_end(again);
    if (!done) {
        va_copy(again, arguments);
        int len = vsnprintf(NULL, 0, format, again);
        va_end(again);
        size_t size = len < 0 ? 0 : (size_t)len;
        formatted.len = 0;
        vsnprintf(weir__reserve(&formatted, size + 1), size + 1, format, arguments);
        formatted.len = size;
    }
    *weir__reserve(&formatted, 1) = 0;
    return (weir_str){formatted.ptr, formatted.len};
}

const char *weir__vmessage(const char *format, va_list arguments) {
    weir_str text = weir__vformat(format, arguments);
    for (size_t at = 0; (at += valid_prefix((weir_str){text.ptr + at, text.len - at})) < text.len;)
        formatted.ptr[at] = '?';
    return weir__copy(text.ptr, text.len).ptr;
}

const char *weir__message(const char *format, ...) {
    WEIR__FORMATTED(const char *, message, weir__vmessage);
    return message;
}

struct weir__verdict weir__verdict;

weir_result weir__note(weir_result result, const char *reason) {
    if (weir__verdict.result == WEIR_OK)
        weir__verdict = (struct weir__verdict){result, reason};
    return result;
}

weir_result weir_reject(const char *format, ...) {
    WEIR__FORMATTED(const char *, reason, weir__vmessage);
    return weir__note(WEIR_REJECTED, reason);
}

weir_result weir_fail_at(const char *function, const char *file, int line, const char *format, ...) {
    WEIR__FORMATTED(const char *, reason, weir__vmessage);
    return weir__fault("%s\n  at %s (%s:%d)", reason, function, file, line);
}
