#include "internal.h"
#include <stdio.h>

void *weir__resize(void *memory, size_t size) {
    memory = realloc(memory, size ? size : 1);
    if (!memory) {
        fputs("out of memory\n", stderr);
        abort();
    }
    return memory;
}

void weir_append(weir_buffer *buffer, const void *bytes, size_t len) {
    char *end = weir__reserve(buffer, len);
    if (len)
        memcpy(end, bytes, len);
    buffer->len += len;
}

/* The oldest block is kept between events, so an ordinary one calls no malloc. */
static struct block {
    struct block *older;
    size_t size;
    _Alignas(8) char bytes[];
} *newest;
static size_t used;
enum { BLOCK = 16 << 10 };

static void add_block(size_t size) {
    struct block *block = weir__resize(NULL, sizeof *block + size);
    block->older = newest;
    block->size = size;
    newest = block;
    used = 0;
}

void *weir__alloc(size_t size) {
    size = (size + 7) & ~(size_t)7;
    if (!newest)
        add_block(BLOCK);
    if (newest->size - used < size)
        add_block(size > BLOCK ? size : BLOCK);
    used += size;
    return newest->bytes + used - size;
}

void weir__free_all(void) {
    while (newest && newest->older) {
        struct block *older = newest->older;
        free(newest);
        newest = older;
    }
    used = 0;
}

void weir__keep_all(void) { newest = NULL; }

weir_str weir__copy(const void *bytes, size_t len) {
    char *copy = weir__alloc(len + 1);
    if (len)
        memcpy(copy, bytes, len);
    copy[len] = 0;
    return (weir_str){copy, len};
}

weir_value weir_keep(weir_value value) {
    if (value.len)
        value.ptr = memcpy(weir__resize(NULL, value.len), value.ptr, value.len);
    return value;
}

void weir_release(weir_value kept) { free((void *)kept.ptr); }
