#include "trace/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/files.h"
#include "trace/encoder.h"
#include "trace/fields.h"

#define BLOCK_TARGET_SIZE (512 << 10)
#define SEGMENT_TARGET_SIZE (16 << 20)
/* Opening a run walks the headers of each process's last file. */
#define SEGMENT_MAX_BLOCKS 4096

struct trace_writer {
    struct process *process;
    char *stem, *path;
    int fd;
    unsigned segment, segment_blocks;
    off_t segment_size;
    struct encoder encoder, definitions;
    uint32_t generation;
    size_t carried_size; /* of the open spans, which every block repeats */
    struct buffer payload, packed, description;
    struct error failure;
};

static bool write_block(struct trace_writer *writer, struct block_header *header)
{
    header->numbering = writer->process->numbering;
    block_pack(header, buffer_text(&writer->payload), &writer->packed);
    if (files_write_all(writer->fd, writer->packed.data, writer->packed.size) == 0) {
        writer->segment_size += (off_t)writer->packed.size;
        writer->segment_blocks++;
        return true;
    }
    error_from_errno(&writer->failure, "cannot write %s", writer->path);
    writer->generation++;
    /* Readers pass over a part block too, should it stay. */
    if (ftruncate(writer->fd, writer->segment_size) < 0)
        writer->segment_size = lseek(writer->fd, 0, SEEK_END);
    return false;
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
    struct block_header header = {.kind = BLOCK_PROCESS};
    if (write_block(writer, &header)) {
        writer->description.size = 0;
        buffer_add(&writer->description, writer->payload.data, writer->payload.size);
    }
}

/* Keeps the current file if the next cannot be made. */
static int start_segment(struct trace_writer *writer)
{
    char *path = xasprintf("%s.%06u" TRACE_SUFFIX, writer->stem, writer->segment);
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, PRIVATE_FILE_MODE);
    if (fd < 0) {
        error_from_errno(&writer->failure, "cannot create %s", path);
        free(path);
        return -1;
    }
    if (writer->fd >= 0)
        close(writer->fd);
    free(writer->path);
    writer->fd = fd;
    writer->path = path;
    writer->segment++;
    writer->generation++;
    writer->segment_size = writer->segment_blocks = 0;
    writer->description.size = 0;
    write_description(writer);
    return 0;
}

static char *node_directory(const char *run_directory, const char *host)
{
    char *path = xasprintf("%s/%s", run_directory, *host ? host : "node");
    char *name = path + strlen(run_directory) + 1;
    for (char *at = name; *at; at++)
        if (*at == '/' || (at == name && *at == '.'))
            *at = '_';
    return path;
}

struct trace_writer *trace_writer_open(const char *run_directory, struct process *process,
                                       struct error *err)
{
    return trace_writer_open_at(run_directory, process, 0, err);
}

struct trace_writer *trace_writer_open_at(const char *run_directory, struct process *process,
                                          uint32_t segment, struct error *err)
{
    struct trace_writer *writer = xcalloc(1, sizeof *writer);
    char *directory = node_directory(run_directory, process->host);
    writer->process = process;
    writer->fd = -1;
    writer->segment = segment;
    writer->stem = xasprintf("%s/%" PRId64 "-%" PRIx64, directory, process->id.pid,
                             (uint64_t)process->begin_ns);
    if (files_make_directory(directory, &writer->failure) == 0)
        start_segment(writer);
    free(directory);
    if (trace_writer_failure(writer)) {
        *err = writer->failure;
        if (writer->path)
            unlink(writer->path);
        trace_writer_close(writer);
        return NULL;
    }
    return writer;
}

static void write_definitions(struct trace_writer *writer)
{
    if (!writer->definitions.header.event_count)
        return;
    struct block_header header = encoder_finish(&writer->definitions, &writer->payload);
    header.kind = BLOCK_DEFINITIONS;
    write_block(writer, &header);
}

static void write_events(struct trace_writer *writer)
{
    write_definitions(writer);
    if (!writer->encoder.header.event_count)
        return;
    struct block_header header = encoder_finish(&writer->encoder, &writer->payload);
    if (!write_block(writer, &header))
        writer->process->lost_events += header.event_count;
    if (writer->segment_size >= SEGMENT_TARGET_SIZE || writer->segment_blocks >= SEGMENT_MAX_BLOCKS)
        start_segment(writer);
}

void trace_writer_define(struct trace_writer *writer, const struct frame *frame)
{
    encoder_add(&writer->definitions,
                &(struct event){EVENT_FRAME, .step = NO_STEP, .frame = *frame});
    if (encoder_size(&writer->definitions) >= BLOCK_TARGET_SIZE)
        write_definitions(writer);
}

uint32_t trace_writer_unwritten(const struct trace_writer *writer)
{
    return writer->encoder.header.event_count;
}

uint32_t trace_writer_generation(const struct trace_writer *writer)
{
    return writer->generation;
}

void trace_writer_add(struct trace_writer *writer, const struct event *event)
{
    encoder_add(&writer->encoder, event);
    if (writer->encoder.header.event_count == 1)
        writer->carried_size = encoder_size(&writer->encoder);
    if (encoder_size(&writer->encoder) >= writer->carried_size + BLOCK_TARGET_SIZE)
        write_events(writer);
}

void trace_writer_flush(struct trace_writer *writer)
{
    write_events(writer);
    write_description(writer);
}

void trace_writer_restart_steps(struct trace_writer *writer, int64_t early_step)
{
    write_events(writer);
    writer->process->numbering++;
    writer->process->early_step = early_step;
    encoder_restep_open_spans(&writer->encoder, early_step);
    write_description(writer);
}

const struct error *trace_writer_failure(const struct trace_writer *writer)
{
    return *writer->failure.message ? &writer->failure : NULL;
}

void trace_writer_close(struct trace_writer *writer)
{
    if (!writer)
        return;
    if (writer->fd >= 0)
        close(writer->fd);
    encoder_free(&writer->encoder);
    encoder_free(&writer->definitions);
    buffer_free(&writer->payload);
    buffer_free(&writer->packed);
    buffer_free(&writer->description);
    free(writer->stem);
    free(writer->path);
    free(writer);
}
