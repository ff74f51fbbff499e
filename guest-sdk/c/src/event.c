/* The lazy view of an event. */
#include "internal.h"
#include <time.h>

/* An entry starts with these bytes, and then the time. */
static const uint8_t ENTRY[] = {0x92, 0xd7, 0x00};
enum { ENTRY_HEADER = sizeof ENTRY + 8 };

static const uint8_t *index_fields(weir_event *event, const uint8_t *map) {
    weir__token header = weir__read(map);
    const uint8_t *at = header.content;
    event->count = header.len;
    event->capacity = header.len + 4;
    event->fields = weir__alloc(event->capacity * sizeof *event->fields);
    for (weir__field *field = event->fields, *end = field + header.len; field < end; field++) {
        /* Most keys and values are short strings, and a test is cheaper than a call. */
        weir__token key = *at < 0xc0 ? (weir__token){WEIR_TEXT, at + 1, *at & 0x1fu} : weir__read(at);
        const uint8_t *value = key.content + key.len;
        field->start = at;
        at = (*value & 0xe0) == 0xa0 ? value + 1 + (*value & 0x1f) : weir__skip(value);
        field->key = (weir_str){(const char *)key.content, key.len};
        field->value = (weir_value){value, (size_t)(at - value)};
    }
    event->size = (size_t)(at - map);
    return at;
}

const uint8_t *weir__load(weir_event *event, const char *tag, const uint8_t *entry) {
    event->tag = tag;
    memcpy(event->time, entry + sizeof ENTRY, sizeof event->time);
    return index_fields(event, entry + ENTRY_HEADER);
}

static uint8_t *copy(uint8_t *out, const void *bytes, size_t len) {
    return len ? (uint8_t *)memcpy(out, bytes, len) + len : out;
}

/* Fields that are still neighbours are copied in one go. */
static uint8_t *write_record(uint8_t *out, const weir_event *event) {
    out = weir__map_header(out, event->count);
    for (size_t i = 0; i < event->count;) {
        const weir__field *field = &event->fields[i++];
        const uint8_t *start = field->start, *end = field->value.ptr + field->value.len;
        if (start) {
            for (; i < event->count && event->fields[i].start == end; i++)
                end = event->fields[i].value.ptr + event->fields[i].value.len;
        } else {
            out = copy(weir__text_header(out, field->key.len), field->key.ptr, field->key.len);
            start = field->value.ptr;
        }
        out = copy(out, start, (size_t)(end - start));
    }
    return out;
}

void weir__append_entry(weir_buffer *out, const weir_event *event) {
    uint8_t *at = (uint8_t *)weir__reserve(out, ENTRY_HEADER + WEIR__HEADER + event->size);
    at = copy(copy(at, ENTRY, sizeof ENTRY), event->time, sizeof event->time);
    out->len = (size_t)((char *)write_record(at, event) - out->ptr);
}

weir_value weir_record(const weir_event *event) {
    uint8_t *out = weir__alloc(WEIR__HEADER + event->size);
    return (weir_value){out, (size_t)(write_record(out, event) - out)};
}

weir_time weir_now(void) {
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return (uint64_t)now.tv_sec * WEIR_SECOND + (uint64_t)now.tv_nsec;
}

weir_event *weir_blank(const weir_event *event) {
    weir_event *blank = weir__alloc(sizeof *blank);
    *blank = (weir_event){.tag = event->tag};
    memcpy(blank->time, event->time, sizeof blank->time);
    return blank;
}

weir_event *weir_new_event(const char *tag, weir_time time) {
    weir_event *event = weir_blank(&(weir_event){.tag = ""});
    weir_set_tag(event, "%s", tag);
    weir_set_time(event, time);
    return event;
}

weir_event *weir_copy(const weir_event *event) {
    weir_event *twin = weir_blank(event);
    index_fields(twin, weir_record(event).ptr);
    return twin;
}

const char *weir_tag(const weir_event *event) { return event->tag; }

void weir_set_tag(weir_event *event, const char *format, ...) {
    WEIR__FORMATTED(weir_str, tag, weir__vformat);
    bool fits = tag.len <= 1024 && weir__is_utf8(tag);
    for (const uint8_t *at = (const uint8_t *)tag.ptr, *end = at + tag.len; fits && at < end; at++)
        fits = *at >= 0x20 && *at != 0x7f && (*at != 0xc2 || at[1] >= 0xa0);
    if (fits)
        event->tag = weir__copy(tag.ptr, tag.len).ptr;
    else
        weir__fault("a tag is at most 1,024 bytes of UTF-8, with no control characters");
}

weir_time weir_time_of(const weir_event *event) {
    return weir__big_endian(event->time, 4) * WEIR_SECOND + weir__big_endian(event->time + 4, 4);
}

void weir_set_time(weir_event *event, weir_time time) {
    if (time / WEIR_SECOND > UINT32_MAX)
        weir__fault("an event's time is from 1970 to 2106");
    uint64_t both = time / WEIR_SECOND << 32 | time % WEIR_SECOND;
    for (size_t i = 0; i < 8; i++)
        event->time[i] = (uint8_t)(both >> (56 - 8 * i));
}

static weir__field *find(const weir_event *event, weir_str key) {
    for (size_t i = 0; i < event->count; i++) {
        weir__field *field = &event->fields[i];
        if (field->key.len != key.len)
            continue;
        size_t left = key.len;
        while (left && field->key.ptr[left - 1] == key.ptr[left - 1])
            left--;
        if (!left)
            return field;
    }
    return NULL;
}

weir_value weir_get_n(const weir_event *event, weir_str key) {
    weir__field *field = find(event, key);
    return field ? field->value : (weir_value){0};
}

void weir_set_n(weir_event *event, weir_str key, weir_value value) {
    weir__field *field = find(event, key);
    if (field) {
        event->size -= field->value.len;
    } else {
        if (event->count == event->capacity) {
            event->capacity = 2 * event->capacity + 8;
            weir__field *more = weir__alloc(event->capacity * sizeof *more);
            copy((uint8_t *)more, event->fields, event->count * sizeof *more);
            event->fields = more;
        }
        field = &event->fields[event->count++];
        weir_as_str(weir_text_n(key), &field->key);
        event->size += WEIR__HEADER + key.len;
    }
    field->value = value.len ? value : weir_null();
    field->start = NULL;
    event->size += field->value.len;
}

weir_value weir_remove_n(weir_event *event, weir_str key) {
    weir__field *field = find(event, key);
    if (!field)
        return (weir_value){0};
    weir_value value = field->value;
    memmove(field, field + 1, (size_t)(event->fields + --event->count - field) * sizeof *field);
    return value;
}

static void lacks(const char *key, weir_value value, const char *wanted) {
    if (!value.len)
        weir__fault("the event has no field `%s`", key);
    else if (!strcmp(weir__kind_name(value), wanted))
        weir__fault("`%s` is too large for an int64_t", key);
    else
        weir__fault("`%s` is %s, not %s", key, weir__kind_name(value), wanted);
}

weir_str weir_need_str(const weir_event *event, const char *key) {
    weir_value value = weir_get(event, key);
    weir_str text = {"", 0};
    if (!weir_as_str(value, &text))
        lacks(key, value, "text");
    return text;
}

int64_t weir_need_int(const weir_event *event, const char *key) {
    weir_value value = weir_get(event, key);
    int64_t number = 0;
    if (!weir_as_int(value, &number))
        lacks(key, value, "an integer");
    return number;
}

double weir_need_float(const weir_event *event, const char *key) {
    weir_value value = weir_get(event, key);
    double number = 0;
    if (!weir_as_float(value, &number))
        lacks(key, value, "a number");
    return number;
}

void weir_set_at(weir_event *event, const char *const *path, weir_value value) {
    if (path[1]) {
        weir_value parent = weir_get(event, *path);
        weir_event inner = {0};
        if (weir_kind_of(parent) == WEIR_MAP)
            index_fields(&inner, parent.ptr);
        else if (parent.len)
            lacks(*path, parent, "a map");
        weir_set_at(&inner, path + 1, value);
        value = weir_record(&inner);
    }
    weir_set(event, *path, value);
}

weir_value weir_remove_at(weir_event *event, const char *const *path) {
    if (!path[1])
        return weir_remove(event, *path);
    weir_value parent = weir_get(event, *path), removed = {0};
    weir_event inner = {0};
    if (weir_kind_of(parent) == WEIR_MAP) {
        index_fields(&inner, parent.ptr);
        removed = weir_remove_at(&inner, path + 1);
    }
    if (removed.len)
        weir_set(event, *path, weir_record(&inner));
    return removed;
}
