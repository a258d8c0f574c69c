#include "collector/python_codes.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "ring/layout.h"
#include "ring/python_string.h"

#define MAX_CACHE_SIZE (8 << 20)
#define MAX_PART_SIZE (4 << 20)
/* CO_GENERATOR, CO_COROUTINE and CO_ASYNC_GENERATOR. */
#define GENERATOR_FLAGS 0x2a0

static uint64_t field(const struct python_view *view, uint64_t object, int offset, size_t size)
{
    uint64_t value = 0;
    return job_memory_read(view->memory, object + (uint64_t)offset, &value, size) ? value : 0;
}

struct string_copy {
    char object[PYTHON_STRING_MAX_EXTENT(RECORD_MAX_NAME)], room[RECORD_MAX_NAME];
    struct text text;
};

static bool copy_string(const struct python_view *view, uint64_t address, size_t capacity,
                        struct string_copy *copy)
{
    int minor_version = view->layout->minor_version;
    if (!job_memory_read(view->memory, address, copy->object, PYTHON_STRING_HEAD))
        return false;
    size_t rest = python_string_extent(copy->object, minor_version, capacity) - PYTHON_STRING_HEAD;
    if (!job_memory_read(view->memory, address + PYTHON_STRING_HEAD,
                         copy->object + PYTHON_STRING_HEAD, rest))
        return false;
    copy->text = python_string_text(copy->object, minor_version, copy->room, capacity);
    return true;
}

static struct text keep(char **at, struct text text)
{
    struct text kept = {memcpy(*at, text.data, text.size), text.size};
    *at += text.size;
    return kept;
}

static struct python_code *copy_code(const struct python_view *view, uint64_t address)
{
    const struct python_layout *layout = view->layout;
    struct string_copy file, function;
    if (field(view, address, PYTHON_TYPE_AT, 8) != layout->code_type ||
        !copy_string(view, field(view, address, layout->frame.file, 8), RECORD_MAX_NAME, &file) ||
        !copy_string(view, field(view, address, layout->frame.function, 8),
                     PYTHON_MAX_FUNCTION_NAME, &function))
        return NULL;
    uint64_t table = field(view, address, layout->outside.line_table, 8);
    size_t table_size = field(view, table, PYTHON_SIZE_AT, 8);
    size_t bytecode_size =
        layout->frame.bytecode == PYTHON_NO_FIELD ? 0 : 2 * field(view, address, PYTHON_SIZE_AT, 8);
    if (table_size > MAX_PART_SIZE || bytecode_size > MAX_PART_SIZE)
        return NULL;

    size_t size = sizeof(struct python_code) + file.text.size + function.text.size + table_size +
                  bytecode_size;
    struct python_code *code = xcalloc(1, size);
    char *at = code->bytes;
    code->size = size;
    code->frees_before = view->frees_before;
    code->first_line = (int32_t)field(view, address, layout->outside.first_line, 4);
    code->is_generator = field(view, address, layout->outside.flags, 4) & GENERATOR_FLAGS;
    code->file = keep(&at, file.text);
    code->function = keep(&at, function.text);
    code->line_table = (struct text){at, table_size};
    code->bytecode = (struct text){at + table_size, bytecode_size};
    if (job_memory_read(view->memory, table + PYTHON_BYTES_AT, at, table_size) &&
        job_memory_read(view->memory, address + (uint64_t)layout->frame.bytecode, at + table_size,
                        bytecode_size))
        return code;
    free(code);
    return NULL;
}

static bool still_lives(const struct python_view *view, uint64_t address,
                        const struct python_code *code)
{
    return view->map->freed_at[python_code_slot(address)] <= code->frees_before;
}

const struct python_code *python_codes_find(struct python_codes *codes,
                                            const struct python_view *view, uint64_t address)
{
    const uint64_t *known = map_find(&codes->by_address, address);
    struct python_code *code = known ? (struct python_code *)*known : NULL;
    if (code && still_lives(view, address, code))
        return code;
    if (code) {
        codes->size -= code->size;
        map_remove(&codes->by_address, address);
        free(code);
    }
    code = copy_code(view, address);
    if (!code || !still_lives(view, address, code)) {
        free(code);
        return NULL;
    }
    if (codes->size + code->size > MAX_CACHE_SIZE)
        python_codes_free(codes);
    codes->size += code->size;
    *map_at(&codes->by_address, address) = (uintptr_t)code;
    return code;
}

void python_codes_free(struct python_codes *codes)
{
    for (size_t i = 0; i < codes->by_address.capacity; i++)
        if (codes->by_address.entries[i].used)
            free((void *)codes->by_address.entries[i].value);
    map_free(&codes->by_address);
    *codes = (struct python_codes){0};
}
