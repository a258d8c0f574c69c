#include "trace/writer.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "trace/encoder.h"
#include "trace/fields.h"

#define BLOCK_TARGET_SIZE (512 << 10)
#define LARGEST_SEGMENT (16 << 20)
#define SMALLEST_SEGMENT (8 << 10)
/* Opening a run walks the headers of each process's last file. */
#define SEGMENT_MAX_BLOCKS 4096
/* Of all writers together. */
#define MAX_WAITING_BYTES (8 << 20)
#define LAST_WAIT_MS 250
#define LONELY_WAIT_MS 10000
#define LAUNCHER_WAIT_MS 2000

/* Blocks wait behind this while ageing makes room for them. */
struct waiting_block {
    uint32_t segment, size, event_count, claim;
};

struct trace_writer {
    struct process *process;
    struct node_directory node;
    char stem[40];
    bool is_ageing, has_files;

    int fd;
    uint32_t file_segment;
    off_t file_size;
    struct buffer waiting;
    uint32_t waiting_events;

    /* Of the blocks so far, written or waiting. */
    uint32_t segment, segment_blocks;
    int64_t segment_size, largest_segment;
    struct encoder encoder, definitions;
    uint32_t generation, lost_generation;
    bool lost_in_step;
    size_t block_end; /* leaves aside the open spans, which every block repeats */
    struct buffer payload, packed, description;
    struct error failure;
};

/* Of this program's writers, other than those that age, which have a thread of their own. */
static int64_t open_writers;
static size_t waiting_bytes;

int64_t trace_largest_file(int64_t storage_limit)
{
    struct rlimit allowed = {RLIM_INFINITY};
    getrlimit(RLIMIT_FSIZE, &allowed);
    int64_t size = (int64_t)MIN(allowed.rlim_cur / 2, 4ULL * LARGEST_SEGMENT);
    return storage_limit ? MIN(size, storage_limit / 16) : size;
}

/* Files being written cannot be aged, so together they take an eighth of the limit. */
static int64_t segment_target(const struct trace_writer *writer)
{
    int64_t share = writer->node.limit ? writer->node.limit / 8 / open_writers : INT64_MAX;
    return MAX(MIN(share, writer->largest_segment), SMALLEST_SEGMENT);
}

static size_t block_target(const struct trace_writer *writer)
{
    return writer->is_ageing ? BLOCK_TARGET_SIZE
                             : (size_t)MIN(BLOCK_TARGET_SIZE, 2 * segment_target(writer));
}

static void close_file(struct trace_writer *writer)
{
    if (writer->fd >= 0)
        close(writer->fd);
    writer->fd = -1;
    writer->file_size = 0;
}

static void start_segment(struct trace_writer *writer)
{
    writer->segment++;
    writer->generation++;
    writer->segment_size = writer->segment_blocks = 0;
    writer->description.size = 0;
}

static int write_out(struct trace_writer *writer, struct waiting_block block, const void *bytes)
{
    if (block.segment != writer->file_segment)
        close_file(writer);
    writer->file_segment = block.segment;
    char name[64] = AGEING_FILE;
    if (!writer->is_ageing)
        snprintf(name, sizeof name, "%s.%06u" TRACE_SUFFIX, writer->stem, block.segment);
    int result = node_directory_append(&writer->node, name, &writer->fd, &writer->file_size,
                                       (struct text){bytes, block.size}, block.claim);
    writer->has_files |= result == 0;
    if (result < 0)
        error_from_errno(&writer->failure, "cannot write %s/%s", writer->node.path, name);
    return result;
}

static void forget_waiting(struct trace_writer *writer, size_t size)
{
    writer->waiting.size -= size;
    waiting_bytes -= size;
    if (!writer->waiting.size)
        buffer_free(&writer->waiting);
    else if (size)
        memmove(writer->waiting.data, writer->waiting.data + size, writer->waiting.size);
}

/* Later blocks may rest on the definitions in earlier ones, so all go together. */
static void lose_waiting(struct trace_writer *writer)
{
    writer->process->lost_events += writer->waiting_events;
    writer->lost_in_step |= writer->waiting_events > 0;
    writer->waiting_events = 0;
    forget_waiting(writer, writer->waiting.size);
    writer->lost_generation = writer->generation++;
    writer->description.size = 0;
    writer->segment_size = writer->segment == writer->file_segment ? writer->file_size : 0;
}

static void write_waiting(struct trace_writer *writer)
{
    size_t at = 0;
    int result = 0;
    while (at < writer->waiting.size && result == 0) {
        struct waiting_block block;
        memcpy(&block, writer->waiting.data + at, sizeof block);
        result = write_out(writer, block, writer->waiting.data + at + sizeof block);
        at += result == 0 ? sizeof block + block.size : 0;
        writer->waiting_events -= result == 0 ? block.event_count : 0;
    }
    bool needs_another_file = result < 0 && (errno == EFBIG || errno == EEXIST || errno == ESTALE);
    forget_waiting(writer, at);
    if (result < 0)
        lose_waiting(writer);
    if (needs_another_file)
        start_segment(writer);
}

static void give_up_waiting(struct trace_writer *writer)
{
    error_set(&writer->failure, "%s has no room left under the storage limit of %s",
              writer->node.path, size_limit_label(writer->node.limit).text);
    lose_waiting(writer);
}

static void wait_for_room(struct trace_writer *writer, int milliseconds)
{
    for (int waited = 0; writer->waiting.size && waited < milliseconds; waited += 2) {
        poll(NULL, 0, 2);
        write_waiting(writer);
    }
    if (writer->waiting.size)
        give_up_waiting(writer);
}

static void write_block(struct trace_writer *writer, struct block_header *header)
{
    header->numbering = writer->process->numbering;
    block_pack(header, buffer_text(&writer->payload), &writer->packed);
    struct waiting_block block = {writer->segment, (uint32_t)writer->packed.size,
                                  header->kind == BLOCK_EVENTS ? header->event_count : 0,
                                  header->kind == BLOCK_PROCESS ? CLAIM_DESCRIPTION : CLAIM_EVENTS};
    /* The end of a process that is on record must get through, even beside ageing's own file. */
    if (writer->process->facts.role == ROLE_LAUNCHER ||
        (header->kind == BLOCK_PROCESS && writer->process->ended && writer->has_files))
        block.claim = CLAIM_ALL;
    if (writer->is_ageing) {
        block.claim = CLAIM_AGEING;
        if (!trace_writer_failure(writer) && write_out(writer, block, writer->packed.data) > 0)
            error_set(&writer->failure, TRACE_NO_ROOM_TO_AGE);
        return;
    }
    writer->segment_size += block.size;
    writer->segment_blocks++;
    buffer_add(&writer->waiting, &block, sizeof block);
    buffer_add(&writer->waiting, writer->packed.data, block.size);
    writer->waiting_events += block.event_count;
    waiting_bytes += sizeof block + block.size;
    write_waiting(writer);
    if (writer->waiting.size && waiting_bytes > MAX_WAITING_BYTES)
        give_up_waiting(writer);
}

static void write_description(struct trace_writer *writer)
{
    /* Every block moves the end time, and readers find it in the blocks' headers. */
    struct process stable = *writer->process;
    if (!stable.ended)
        stable.end_ns = stable.begin_ns;
    writer->payload.size = 0;
    fields_put_process(&stable, &writer->payload);
    if (text_equal(buffer_text(&writer->payload), buffer_text(&writer->description)))
        return;
    writer->description.size = 0;
    buffer_add(&writer->description, writer->payload.data, writer->payload.size);
    write_block(writer, &(struct block_header){.kind = BLOCK_PROCESS});
}

/* Before its job starts, so that a run which cannot be kept under its limit is refused. */
static void start_launcher(struct trace_writer *writer)
{
    struct node_directory *node = &writer->node;
    if (node->limit && node_directory_begin_tending(node)) {
        node_directory_recount(node, NULL);
        node_directory_end_tending(node);
    }
    int64_t used = node_directory_usage(node).bytes;
    if (used > node->limit) {
        error_set(&writer->failure,
                  "%s already holds %s, which is over the storage limit of %s: raise the limit, or "
                  "use another directory",
                  node->path, size_limit_label(used).text, size_limit_label(node->limit).text);
        return;
    }
    write_description(writer);
    wait_for_room(writer, LAUNCHER_WAIT_MS);
}

struct trace_writer *trace_writer_open(const char *run_directory, struct process *process,
                                       struct error *err)
{
    return trace_writer_open_at(run_directory, process, 0, err);
}

struct trace_writer *trace_writer_open_at(const char *run_directory, struct process *process,
                                          uint32_t segment, struct error *err)
{
    struct node_directory node;
    if (node_directory_open(&node, run_directory, process->host, process->facts.storage_limit,
                            err) < 0)
        return NULL;
    struct trace_writer *writer = xcalloc(1, sizeof *writer);
    *writer = (struct trace_writer){process, node, .fd = -1, .segment = segment, .generation = 1};
    open_writers++;
    writer->largest_segment = MIN(trace_largest_file(writer->node.limit) / 2, LARGEST_SEGMENT);
    snprintf(writer->stem, sizeof writer->stem, "%" PRId64 "-%" PRIx64, process->id.pid,
             (uint64_t)process->begin_ns);
    node_directory_mark_writing(&writer->node, text_of(writer->stem));
    /* Any other process is recorded from when there is room, if there is none now. */
    if (process->facts.role != ROLE_LAUNCHER) {
        write_description(writer);
        return writer;
    }
    start_launcher(writer);
    if (!trace_writer_failure(writer))
        return writer;
    *err = writer->failure;
    trace_writer_close(writer);
    return NULL;
}

struct trace_writer *trace_writer_open_aged(const struct node_directory *node,
                                            struct process *process, const struct age *age)
{
    struct trace_writer *writer = xcalloc(1, sizeof *writer);
    *writer = (struct trace_writer){process, *node, .is_ageing = true, .fd = -1, .generation = 1};
    struct block_header header = age_pack(age, &writer->payload);
    write_block(writer, &header);
    write_description(writer);
    return writer;
}

static void write_definitions(struct trace_writer *writer)
{
    if (!writer->definitions.header.event_count)
        return;
    if (!writer->description.size)
        write_description(writer);
    struct block_header header = encoder_finish(&writer->definitions, &writer->payload);
    header.kind = BLOCK_DEFINITIONS;
    write_block(writer, &header);
}

static bool has_filled(const struct trace_writer *writer, int times)
{
    return !writer->is_ageing && (writer->segment_size >= times * segment_target(writer) ||
                                  writer->segment_blocks >= SEGMENT_MAX_BLOCKS);
}

/* A file ends with a step if it can, so that ageing takes whole steps. */
static void write_events(struct trace_writer *writer, bool ends_a_step)
{
    write_definitions(writer);
    if (writer->encoder.header.event_count) {
        if (!writer->description.size)
            write_description(writer);
        struct block_header header = encoder_finish(&writer->encoder, &writer->payload);
        write_block(writer, &header);
    }
    bool is_good_moment = ends_a_step || writer->process->step_source == STEPS_UNKNOWN;
    if (has_filled(writer, is_good_moment ? 1 : 2))
        start_segment(writer);
}

void trace_writer_define(struct trace_writer *writer, const struct frame *frame)
{
    encoder_add(&writer->definitions,
                &(struct event){EVENT_FRAME, .step = NO_STEP, .frame = *frame});
    if (encoder_size(&writer->definitions) >= block_target(writer))
        write_definitions(writer);
}

uint32_t trace_writer_unwritten(const struct trace_writer *writer)
{
    return writer->encoder.header.event_count + writer->waiting_events;
}

uint32_t trace_writer_generation(const struct trace_writer *writer)
{
    return writer->generation;
}

uint32_t trace_writer_lost_generation(const struct trace_writer *writer)
{
    return writer->lost_generation;
}

void trace_writer_carry(struct trace_writer *writer, const struct event *begin)
{
    encoder_carry(&writer->encoder, begin);
}

static void add_step(struct trace_writer *writer, struct event step)
{
    step.summary.flags |= writer->lost_in_step ? STEP_LOST_EVENTS : 0;
    writer->lost_in_step = false;
    encoder_add(&writer->encoder, &step);
}

void trace_writer_add(struct trace_writer *writer, const struct event *event)
{
    bool ends_a_step = event->kind == EVENT_STEP;
    if (UNLIKELY(ends_a_step))
        add_step(writer, *event);
    else
        encoder_add(&writer->encoder, event);
    if (writer->encoder.header.event_count == 1)
        writer->block_end = encoder_size(&writer->encoder) + block_target(writer);
    if (encoder_size(&writer->encoder) >= writer->block_end ||
        (ends_a_step && has_filled(writer, 1)))
        write_events(writer, ends_a_step);
}

void trace_writer_flush(struct trace_writer *writer)
{
    if (writer->waiting.size)
        write_waiting(writer);
    write_events(writer, false);
    write_description(writer);
    if (!writer->waiting.size || !writer->process->ended)
        return;
    /* With no other ring to drain, a backlog is worth a longer wait. */
    bool can_wait = open_writers == 1 && writer->waiting.size > SMALLEST_SEGMENT;
    wait_for_room(writer, can_wait ? LONELY_WAIT_MS : LAST_WAIT_MS);
    write_description(writer);
    wait_for_room(writer, 0);
}

void trace_writer_restart_steps(struct trace_writer *writer, int64_t early_step)
{
    write_events(writer, false);
    writer->process->numbering++;
    writer->process->early_step = early_step;
    encoder_restep_open_spans(&writer->encoder, early_step);
    write_description(writer);
}

bool trace_writer_sync(struct trace_writer *writer)
{
    return !trace_writer_failure(writer) && fdatasync(writer->fd) == 0;
}

const struct error *trace_writer_failure(const struct trace_writer *writer)
{
    return *writer->failure.message ? &writer->failure : NULL;
}

void trace_writer_close(struct trace_writer *writer)
{
    if (!writer)
        return;
    close_file(writer);
    if (!writer->is_ageing) {
        forget_waiting(writer, writer->waiting.size);
        node_directory_close(&writer->node);
        open_writers--;
    }
    encoder_free(&writer->encoder);
    encoder_free(&writer->definitions);
    buffer_free(&writer->payload);
    buffer_free(&writer->packed);
    buffer_free(&writer->description);
    free(writer);
}
