#include "trace/age.h"

struct block_header age_pack(const struct age *age, struct buffer *payload)
{
    payload->size = 0;
    buffer_add_varint(payload, (uint64_t)age->stride);
    buffer_add_varint(payload, (uint64_t)age->last_segment);
    return (struct block_header){
        .kind = BLOCK_AGE, .last_step = age->last_step, .last_ns = age->last_ns};
}

struct age age_of_block(struct block_file *file, const struct block_header *header)
{
    struct age age = {0};
    struct buffer payload = {0};
    if (header->kind == BLOCK_AGE && step_is_plausible(header->last_step) &&
        time_is_plausible(header->last_ns) && block_file_read(file, header, &payload)) {
        struct scanner in = scanner_over(buffer_text(&payload));
        age.stride = (int64_t)scan_below(&in, MAX_STRIDE + 1);
        age.last_segment = (int64_t)scan_below(&in, UINT32_MAX);
        age.last_step = header->last_step;
        age.last_ns = header->last_ns;
        age = in.failed ? (struct age){0} : age;
    }
    buffer_free(&payload);
    return age;
}

struct age age_of_file(const char *path)
{
    struct block_file file;
    struct block_header header;
    struct error ignored;
    struct age age = {0};
    if (block_file_open(&file, path, &ignored) == 0 && block_file_next(&file, &header))
        age = age_of_block(&file, &header);
    block_file_close(&file);
    return age;
}
