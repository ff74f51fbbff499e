#include "guest.h"
#include <stdio.h>
#include <strings.h>

static weir_value options;
static bool configuring;
/* The keys that the module has asked for, as a set in the order of asking. */
static weir_event known;
static const char *refused_key;

void weir_refuse_option(const char *key, const char *format, ...) {
    WEIR__FORMATTED(const char *, message, weir__vmessage);
    if (weir__verdict.result == WEIR_OK)
        refused_key = weir__message("%s", key);
    weir__note(WEIR_FAILED, message);
}

weir_value weir_option(const char *key) {
    if (configuring)
        weir_set(&known, key, weir_null());
    weir_value value = weir_member(options, key);
    return weir_kind_of(value) == WEIR_NULL ? (weir_value){0} : value;
}

void weir_require_option(const char *key) {
    if (!weir_option(key).len)
        weir_refuse_option(key, "`%s` is needed here", key);
}

static void check(const char *key, bool fits, const char *wanted) {
    weir_value value = weir_option(key);
    if (value.len && !fits)
        weir_refuse_option(key, "%s is needed here, not %s", wanted, weir__kind_name(value));
}

const char *weir_option_str(const char *key, const char *fallback) {
    weir_str text;
    bool fits = weir_as_str(weir_option(key), &text);
    check(key, fits, "text");
    return fits ? weir__copy(text.ptr, text.len).ptr : fallback;
}

int64_t weir_option_int(const char *key, int64_t fallback) {
    check(key, weir_as_int(weir_option(key), &fallback), "an integer of 64 bits");
    return fallback;
}

double weir_option_float(const char *key, double fallback) {
    check(key, weir_as_float(weir_option(key), &fallback), "a number");
    return fallback;
}

bool weir_option_bool(const char *key, bool fallback) {
    check(key, weir_as_bool(weir_option(key), &fallback), "a boolean");
    return fallback;
}

weir_cursor weir_option_list(const char *key) {
    weir_value value = weir_option(key);
    return weir_each(weir_kind_of(value) == WEIR_ARRAY ? value : weir_array(&value, value.len > 0));
}

typedef struct {
    const char *name;
    double size;
} unit;

/* Adds up the numbers with units in an option. */
static uint64_t quantity(const char *key, uint64_t fallback, const unit *units, const char *wanted) {
    weir_value value = weir_option(key);
    weir_str text = {"", 0};
    weir_as_str(value, &text);
    const char *at = weir__copy(text.ptr, text.len).ptr;
    double sum = 0;
    bool fits = *at;
    while (fits && *at) {
        char *end;
        size_t digits = strspn(at, "0123456789.");
        double number = strtod(at, &end);
        fits = digits && end == at + digits;
        at = end + strspn(end, " ");
        size_t letters = strcspn(at, "0123456789. ");
        const unit *found = units;
        while (found->name && (strlen(found->name) != letters || strncasecmp(found->name, at, letters)))
            found++;
        sum += number * found->size;
        /* Elsewhere in a configuration, the duration 1M is a month. */
        fits = fits && found->name && sum < 0x1p63 && !(letters == 1 && *at == 'M');
        at += letters + strspn(at + letters, " ");
    }
    if (value.len && !fits)
        weir_refuse_option(key, "%s", wanted);
    return fits ? (uint64_t)(sum + 0.5) : fallback;
}

uint64_t weir_option_milliseconds(const char *key, uint64_t fallback) {
    static const unit units[] = {{"ms", 1}, {"s", 1e3}, {"m", 6e4}, {"h", 36e5}, {"d", 864e5}, {0}};
    return quantity(key, fallback, units, "a duration is needed here, such as \"10s\"");
}

uint64_t weir_option_size(const char *key, uint64_t fallback) {
    static const unit units[] = {{"B", 1},        {"kB", 1e3},     {"MB", 1e6},     {"GB", 1e9},
                                 {"TB", 1e12},    {"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30},
                                 {"TiB", 0x1p40}, {0}};
    if (weir_as_uint(weir_option(key), &fallback))
        return fallback;
    return quantity(key, fallback, units, "a size is needed here, such as \"64MiB\"");
}

static void refuse_unknown(weir_str key) {
    const char *choices = "none is taken here";
    for (size_t i = 0; i < known.count; i++)
        choices = weir__message("%s%s%.*s", i ? choices : "the choices are ", i ? ", " : "",
                                WEIR_PRINT(known.fields[i].key));
    const char *name = weir__copy(key.ptr, key.len).ptr;
    weir_refuse_option(name, "unknown option `%s`: %s", name, choices);
}

bool weir__configure(wit_list_u8_t *config, void (*configure)(void),
                     weir_plugin_types_config_error_t *error) {
    options = (weir_value){config->ptr, config->len};
    configuring = true;
    if (configure)
        configure();
    configuring = false;
    fflush(stdout);
    for (weir_cursor at = weir_each(options); weir_step(&at);)
        if (!weir_get_n(&known, at.key).len)
            refuse_unknown(at.key);
    weir__keep_all();
    if (weir__verdict.result == WEIR_OK)
        return true;
    weir_buffer keys = {0};
    if (refused_key) {
        wit_string_t key = weir__give(refused_key);
        weir_append(&keys, &key, sizeof key);
    }
    WEIR__LIST(error->key, keys);
    error->message = weir__give(weir__verdict.reason);
    return false;
}
