/* A sysTrace dump of two ranks, with a file of every kind. */
#include <inttypes.h>

#include "export/protobuf.h"
#include "support/imports.h"

#define START_US 1750000000000000ULL
#define STEPS 8

const char *const fuzz_files[] = {
    "timeline/h--00000--7.timeline",
    "hbm_trace/hbm_trace_rank0_7.pb",
    "io_trace/io_trace_rank0_7.pb",
    "osprobe/os_trace_20250615_15_rank_0_7.pb",
    "mspti/mspti-marker-10.0.0.1-0.csv",
    "mspti/mspti-marker-10.0.0.2-1.csv",
    "mspti/mspti-kernel-10.0.0.1-0.csv",
    "mspti/mspti-api-10.0.0.1-0.csv",
    NULL,
};

/* Leaves the entry open. Its fields count from 1, and a zero is left out. */
static size_t begin_entry(struct buffer *out, uint32_t field, const uint64_t values[6])
{
    size_t start = protobuf_begin(out, field);
    for (uint32_t i = 0; i < 6; i++)
        if (values[i])
            protobuf_integer(out, i + 1, values[i]);
    return start;
}

static void add_entry(struct buffer *out, const uint64_t values[6], uint32_t field,
                      const char *text)
{
    size_t start = begin_entry(out, 1, values);
    protobuf_string(out, field, text_of(text));
    if (field == 2)
        protobuf_string(out, 5, text_of("main@train.py:9"));
    protobuf_end(out, start);
}

static void add_blocks(struct buffer *out, uint64_t step)
{
    size_t start = begin_entry(out, 2, (uint64_t[6]){0x10000 << step % 3, step, 2, 4096});
    size_t frame = begin_entry(out, 5, (uint64_t[6]){0x20});
    protobuf_string(out, 2, text_of("libruntime.so"));
    protobuf_end(out, frame);
    protobuf_end(out, start);
    protobuf_end(out, begin_entry(out, 3, (uint64_t[6]){0x10000, step, 3}));
}

static void add_call(struct buffer *out, uint64_t id, const char *operation, uint64_t time_us)
{
    for (unsigned row = 0; row < 4; row++)
        buffer_printf(out, "%u,%" PRIu64 ",%s%s%s,%u,%" PRIu64 "123\n", 16U << row % 2, id,
                      row ? "" : "comm:", row ? "" : operation, row ? "" : "!g!fp32!8", row / 2,
                      time_us + (uint64_t)row * 10);
}

void fuzz_make_seeds(void)
{
    struct buffer files[6] = {0};
    for (int rank = 0; rank < 2; rank++)
        buffer_add_string(&files[4 + rank], "Flag,Id,Name,SourceKind,Timestamp\n");
    for (uint64_t step = 0; step < STEPS; step++) {
        uint64_t at = START_US + step * 1000;
        add_entry(&files[0], (uint64_t[6]){step, 0, at, at + 9}, 2,
                  "torch.utils.data.dataloader@_BaseDataLoaderIter@__next__");
        add_entry(&files[0], (uint64_t[6]){step, 0, at + 10, at + 90}, 2,
                  step % 2 ? "GC" : "torch@autograd@backward");
        add_blocks(&files[1], step + 1);
        add_entry(&files[2], (uint64_t[6]){at, 5, step, 1, 1}, 7, "shard");
        add_entry(&files[3], (uint64_t[6]){7, at, 5, step, step % 5}, 7, "python");
        for (int rank = 0; rank < 2; rank++) {
            add_call(&files[4 + rank], step * 2, "HcclAllreduce", at + 100);
            add_call(&files[4 + rank], step * 2 + 1, rank ? "HcclRecv" : "HcclSend", at + 200);
        }
    }
    struct text none = {0};
    FUZZ_ADD_IMPORT_SEED(buffer_text(&files[0]), buffer_text(&files[1]), buffer_text(&files[2]),
                         buffer_text(&files[3]), buffer_text(&files[4]), buffer_text(&files[5]));
    FUZZ_ADD_IMPORT_SEED(none, buffer_text(&files[1]));
    FUZZ_ADD_IMPORT_SEED(none, none, none, none, buffer_text(&files[4]), buffer_text(&files[5]),
                         text_of("Start,End,DevId,StrmId,CorrId,Type,Name\n"
                                 "1750000000000010123,1750000000000020123,0,1,9,Add,a\n"),
                         text_of("Start,End,Pid,Tid,CorrId,Name\n"
                                 "1750000000000001123,1750000000000002123,7,7,9,Launch\n"));
    for (size_t i = 0; i < COUNT_OF(files); i++)
        buffer_free(&files[i]);
}
