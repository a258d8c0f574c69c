#include "trace/reader.h"

#include <errno.h>

#include "trace/age.h"
#include "trace/quick_decoder.h"
#include "trace/whole_operators.h"

struct reader {
    struct cursor cursor;
    struct segment_list segments;
    const struct process *process;
    const struct selection *wanted;
    struct notes *notes;

    size_t next_segment;
    struct block_file file;
    /* Open spans borrow their texts from the block before, until the next has proved sound. */
    struct buffer payload, next_payload;
    struct decoder decoder;
    bool in_block, in_definitions, withdrawn, finished;
    bool has_started; /* it has reached `skips_before_step` */
    bool is_plain;    /* the decoder's next event needs nothing but its span looked up */

    struct open_spans open;
    struct event *queue; /* ends and begins that make up for blocks that were not read */
    size_t queue_size, queue_at, queue_capacity;
    int64_t time_ns, step, last_step_end_ns;
    bool made_up;

    /* The last aged file: which it is, what it stands for, and where it ends. */
    size_t aged_index;
    struct age age;
    /* After going back to a file that has aged meanwhile: up to here, events were passed on. */
    int64_t repeats_until_ns;
    size_t unrepeated; /* so many at the queue's head are from before going back */
};

static void end_open_spans(struct reader *reader, const bool *kept, uint32_t flags);

static void close_segment(struct reader *reader)
{
    struct block_file *file = &reader->file;
    if (file->fd < 0)
        return;
    const char *path = reader->segments.paths[reader->next_segment - 1];
    if (file->damaged_bytes)
        notes_add(reader->notes, "%s is corrupt in places; the rest of it was read.", path);
    if (file->cut_short)
        notes_add(reader->notes, "%s is cut short; it was read up to its last whole block.", path);
    if (file->newer_version)
        notes_add(reader->notes, "%s is partly in format %u, which needs a newer steptrace.", path,
                  file->newer_version);
    block_file_close(file);
}

static bool stands_for(const char *aged_path, struct age age, const char *path)
{
    return age.stride && text_equal(trace_stem_of(aged_path), trace_stem_of(path)) &&
           trace_segment_of(path) <= age.last_segment;
}

/* A file has gone since the run was listed. False unless an earlier one has taken it in. */
static bool go_back(struct reader *reader, size_t missing)
{
    char **paths = reader->segments.paths;
    size_t index = missing;
    struct age age = {0};
    while (index > 0 && !age.stride)
        age = age_of_file(paths[--index]);
    if (!stands_for(paths[index], age, paths[missing]))
        return false;
    reader->next_segment = reader->aged_index = index;
    reader->age = age;
    for (size_t slot = 0; slot < reader->open.capacity; slot++)
        if (reader->open.slots[slot].begin.time_ns <= reader->repeats_until_ns)
            reader->open.slots[slot].order = 0;
    end_open_spans(reader, NULL, SPAN_END_LOST);
    reader->unrepeated = reader->queue_size;
    reader->repeats_until_ns = MAX(reader->repeats_until_ns, reader->time_ns);
    notes_add(reader->notes, "Old steps were summed up while the run was being read, so a few may "
                             "be left out here.");
    return true;
}

static void open_next_segment(struct reader *reader)
{
    char **paths = reader->segments.paths;
    size_t index = reader->next_segment++;
    struct error err;
    if (index > reader->aged_index &&
        stands_for(paths[reader->aged_index], reader->age, paths[index]))
        return;
    if (block_file_open(&reader->file, paths[index], &err) < 0 &&
        !(errno == ENOENT && go_back(reader, index)))
        notes_add(reader->notes, "Part of the run is missing: %s.", err.message);
}

static bool next_header(struct reader *reader, struct block_header *header)
{
    while (reader->file.fd < 0 || !block_file_next(&reader->file, header)) {
        close_segment(reader);
        if (reader->next_segment == reader->segments.count)
            return false;
        open_next_segment(reader);
    }
    if (header->kind == BLOCK_AGE) {
        reader->aged_index = reader->next_segment - 1;
        reader->age = age_of_block(&reader->file, header);
    }
    return true;
}

static bool awaits_an_end(const struct reader *reader)
{
    for (size_t slot = 0; slot < reader->open.capacity; slot++) {
        const struct open_span *span = &reader->open.slots[slot];
        if (span->order && selection_has_step(reader->wanted, span->begin.step) &&
            span->begin.time_ns <= reader->wanted->to_ns)
            return true;
    }
    return false;
}

static bool is_wanted(struct reader *reader, const struct block_header *header)
{
    const struct selection *wanted = reader->wanted;
    bool is_withdrawn = header->numbering < reader->process->numbering;
    reader->has_started |= (is_withdrawn ? reader->process->early_step : header->last_step) >=
                           wanted->skips_before_step;
    if (!reader->has_started || (!wanted->steps.count && header->last_ns < wanted->from_ns))
        return false;
    bool in_steps = is_withdrawn ? selection_has_step(wanted, reader->process->early_step)
                                 : !wanted->steps.count ||
                                       number_list_overlaps(&wanted->steps, header->first_step,
                                                            header->last_step);
    return (in_steps && reader->last_step_end_ns <= wanted->to_ns) || awaits_an_end(reader);
}

static struct event *enqueue(struct reader *reader)
{
    ARRAY_RESERVE(reader->queue, reader->queue_capacity, reader->queue_size + 1);
    return &reader->queue[reader->queue_size++];
}

static void end_span(struct reader *reader, struct open_span *span, uint32_t flags,
                     struct event *end)
{
    span_event_copy(end, &span->begin);
    end->kind = EVENT_SPAN_END;
    end->time_ns = MAX(reader->time_ns, span->begin.time_ns);
    end->step = reader->step;
    end->span.flags = flags;
    span->order = 0;
}

/* Ends the open spans, innermost first, except those in `kept`. */
static void end_open_spans(struct reader *reader, const bool *kept, uint32_t flags)
{
    size_t count;
    uint32_t *slots = open_spans_in_order(&reader->open, &count);
    while (count--)
        if (!kept || !kept[slots[count]])
            end_span(reader, &reader->open.slots[slots[count]], flags, enqueue(reader));
    free(slots);
}

static void apply_numbering(const struct reader *reader, struct event *event)
{
    if (!reader->withdrawn)
        return;
    event->step = reader->process->early_step;
    if (event->kind == EVENT_SPAN_BEGIN)
        event->span.begin_step = event->step;
    else if (event->kind == EVENT_COLLECTIVE)
        event->collective.issuing_step = event->step;
}

/* Brings the open spans in line with the list that starts each block. */
static void adopt_carried_spans(struct reader *reader)
{
    struct decoder *decoder = &reader->decoder;
    bool *kept = xcalloc(reader->open.capacity, sizeof *kept);
    for (size_t i = 0; i < decoder->carried_count; i++) {
        struct event *carried = &decoder->carried[i];
        apply_numbering(reader, carried);
        struct open_span *span = open_spans_find(&reader->open, carried->span.slot);
        if (span && span->begin.time_ns == carried->time_ns &&
            span->begin.thread == carried->thread && span->begin.span.kind == carried->span.kind) {
            span->begin = *carried;
            kept[carried->span.slot] = true;
        }
    }
    end_open_spans(reader, kept, SPAN_END_LOST);
    free(kept);
    for (size_t i = 0; i < decoder->carried_count; i++)
        if (!open_spans_find(&reader->open, decoder->carried[i].span.slot))
            *enqueue(reader) = open_spans_add(&reader->open, &decoder->carried[i])->begin;
}

static bool start_next_block(struct reader *reader)
{
    for (struct block_header header; next_header(reader, &header);) {
        reader->in_definitions = header.kind == BLOCK_DEFINITIONS;
        if (!((reader->in_definitions && reader->has_started) ||
              (header.kind == BLOCK_EVENTS && is_wanted(reader, &header))) ||
            !block_file_read(&reader->file, &header, &reader->next_payload))
            continue;
        /* The last block starts with the operators that are open, and shows which never end. */
        reader->decoder.skips_detail = reader->wanted->skips_detail && !reader->in_definitions &&
                                       block_file_has_more(&reader->file, BLOCK_EVENTS);
        if (!decoder_start(&reader->decoder, buffer_text(&reader->next_payload))) {
            reader->file.damaged_bytes += header.stored_size;
            continue;
        }
        if (reader->in_definitions)
            return true;
        struct buffer earlier = reader->payload;
        reader->payload = reader->next_payload;
        reader->next_payload = earlier;
        reader->withdrawn = header.numbering < reader->process->numbering;
        adopt_carried_spans(reader);
        return true;
    }
    return false;
}

/* Completes a decoded event. False if it is not to be passed on. */
static bool accept(struct reader *reader, struct event *event)
{
    if (reader->in_definitions) {
        event->time_ns = reader->time_ns;
        event->step = reader->step;
        return event->kind == EVENT_FRAME;
    }
    apply_numbering(reader, event);
    reader->time_ns = event->time_ns;
    reader->step = event->step;
    if (event->kind == EVENT_SPAN_BEGIN) {
        if (open_spans_find(&reader->open, event->span.slot))
            return false;
        open_spans_add(&reader->open, event);
    } else if (event->kind == EVENT_SPAN_END) {
        struct open_span *span = open_spans_find(&reader->open, event->span.slot);
        if (!span)
            return false;
        struct gc_result gc = event->span.gc;
        end_span(reader, span, event->span.flags, event);
        event->span.gc = gc;
    } else if (event->kind == EVENT_STEP) {
        if (reader->withdrawn)
            return false;
        reader->last_step_end_ns = event->time_ns;
        /* It began in a file that has lost its detail. */
        if (event->summary.begin_ns < reader->age.last_ns)
            age_take_detail(&event->summary);
    }
    return true;
}

static bool next_event(struct reader *reader, struct event *event)
{
    reader->made_up = false;
    while (reader->queue_at == reader->queue_size) {
        if (reader->in_block) {
            int result = decoder_next(&reader->decoder, event);
            if (result > 0 && accept(reader, event))
                return true;
            reader->file.damaged_bytes += result < 0;
            reader->in_block = result > 0;
            continue;
        }
        if (reader->finished)
            return false;
        reader->queue_at = reader->queue_size = reader->unrepeated = 0;
        reader->in_block = start_next_block(reader);
        if (!reader->in_block) {
            reader->finished = true;
            end_open_spans(reader, NULL, SPAN_STILL_OPEN);
        }
    }
    *event = reader->queue[reader->queue_at++];
    reader->made_up = true;
    return true;
}

/* Sites and pools pass again, as later ones are only changes to them. */
static bool is_repeat(const struct reader *reader, struct event *event)
{
    int64_t until_ns = reader->repeats_until_ns;
    switch (event->kind) {
    case EVENT_FRAME:
    case EVENT_SITE:
    case EVENT_POOL:
        event->time_ns = MAX(event->time_ns, until_ns);
        return false;
    case EVENT_SPAN_BEGIN:
    case EVENT_SPAN_END:
        return event->span.begin_ns <= until_ns &&
               !(reader->made_up && reader->queue_at <= reader->unrepeated);
    case EVENT_STEP:
        return event->time_ns <= until_ns ||
               (event->summary.count > 1 && event->summary.begin_ns < until_ns);
    default:
        return event->time_ns <= until_ns;
    }
}

static __attribute__((noinline)) bool next_in_general(struct reader *reader, struct event *event)
{
    bool found;
    do
        found = next_event(reader, event);
    while (found && reader->repeats_until_ns >= 0 && is_repeat(reader, event));
    reader->is_plain = found && !reader->made_up && !reader->in_definitions && !reader->withdrawn &&
                       reader->repeats_until_ns < 0;
    return found;
}

static ALWAYS_INLINE bool begin_quickly(struct reader *reader, struct quick_event *quick,
                                        struct event *event)
{
    struct decoder *decoder = &reader->decoder;
    struct quick_operator begin;
    if (UNLIKELY(!quick_operator(quick, decoder->texts.count, decoder->link, &begin) ||
                 begin.slot >= reader->open.capacity || reader->open.slots[begin.slot].order))
        return false;
    struct open_span *span = &reader->open.slots[begin.slot];
    decoder->link = begin.last_link;
    quick_fill(decoder, quick, &begin, event);
    /* Copying what was just stored would stall the processor. */
    quick_fill(decoder, quick, &begin, &span->begin);
    span->order = ++reader->open.begun;
    return true;
}

static ALWAYS_INLINE bool end_quickly(struct reader *reader, struct quick_event *quick,
                                      struct event *event)
{
    uint32_t flags;
    uint64_t slot = quick_end(quick, &flags);
    if (UNLIKELY(slot >= reader->open.capacity || !reader->open.slots[slot].order))
        return false;
    struct open_span *span = &reader->open.slots[slot];
    span->order = 0;
    event->kind = EVENT_SPAN_END;
    event->thread = span->begin.thread;
    event->thread_name = span->begin.thread_name;
    event->late_ns = 0;
    event->span = span->begin.span;
    event->time_ns = MAX(quick->time_ns, span->begin.time_ns);
    event->step = reader->step;
    event->span.flags = flags;
    return true;
}

static __attribute__((noinline)) bool next_without_detail(struct reader *reader,
                                                          struct event *event)
{
    struct decoder *decoder = &reader->decoder;
    for (struct quick_event quick; quick_start(decoder, &quick); quick_commit(decoder, &quick)) {
        struct quick_operator begin;
        uint32_t flags;
        if (quick.kind == EVENT_SPAN_BEGIN &&
            quick_operator(&quick, decoder->texts.count, decoder->link, &begin)) {
            decoder->link = begin.last_link;
            decoder->skipped[begin.slot / 64] |= 1ULL << begin.slot % 64;
        } else if (quick.kind == EVENT_SPAN_END) {
            uint64_t slot = quick_end(&quick, &flags);
            if (slot == NOT_QUICK || !(decoder->skipped[slot / 64] >> slot % 64 & 1))
                break;
        } else if (!quick_is_of_a_block(&quick) || !quick_pass_allocation(&quick)) {
            break;
        }
    }
    return next_in_general(reader, event);
}

static bool reader_next(struct cursor *cursor, struct event *event)
{
    struct reader *reader = (struct reader *)cursor;
    struct decoder *decoder = &reader->decoder;
    if (UNLIKELY(!reader->is_plain))
        return next_in_general(reader, event);
    if (decoder->skips_detail)
        return next_without_detail(reader, event);
    for (struct quick_event quick; quick_start(decoder, &quick);) {
        bool is_given = true;
        if (quick.kind == EVENT_SPAN_END) {
            if (!end_quickly(reader, &quick, event))
                break;
        } else if (quick.kind == EVENT_SPAN_BEGIN) {
            if (!begin_quickly(reader, &quick, event))
                break;
        } else if (quick_is_of_a_block(&quick) && reader->wanted->skips_blocks) {
            if (!quick_pass_allocation(&quick))
                break;
            is_given = false;
        } else if (quick_is_of_a_block(&quick) && quick_allocation(&quick, &event->allocation)) {
            quick_head(decoder, &quick, event);
        } else {
            break;
        }
        quick_commit(decoder, &quick);
        reader->time_ns = quick.time_ns;
        if (is_given)
            return true;
    }
    return next_in_general(reader, event);
}

static bool reader_next_operators(struct cursor *cursor, struct whole_operators *operators)
{
    struct reader *reader = (struct reader *)cursor;
    if (!reader->is_plain || reader->decoder.skips_detail)
        return false;
    bool found = whole_operators_decode(&reader->decoder, operators);
    reader->time_ns = reader->decoder.time_ns;
    return found;
}

bool trace_reader_made_up(const struct cursor *cursor)
{
    return ((const struct reader *)cursor)->made_up;
}

static void reader_close(struct cursor *cursor)
{
    struct reader *reader = (struct reader *)cursor;
    close_segment(reader);
    buffer_free(&reader->payload);
    buffer_free(&reader->next_payload);
    decoder_free(&reader->decoder);
    free(reader->open.slots);
    free(reader->queue);
    free(reader);
}

static bool begins_before(const char *path, int64_t time_ns)
{
    struct block_file file;
    struct error ignored;
    if (block_file_open(&file, path, &ignored) < 0)
        return false;
    struct block_header header;
    bool found = false;
    while (!found && block_file_next(&file, &header))
        found = header.kind == BLOCK_EVENTS;
    block_file_close(&file);
    return found && header.first_ns < time_ns;
}

static size_t first_wanted_segment(struct segment_list segments, const struct selection *wanted)
{
    size_t first = wanted->skips_old_files && segments.count ? segments.count - 1 : 0;
    while (first && !begins_before(segments.paths[first], wanted->from_ns))
        first--;
    return first;
}

struct cursor *trace_reader_open(struct segment_list segments, const struct process *process,
                                 const struct selection *wanted, struct notes *notes)
{
    struct reader *reader = xcalloc(1, sizeof *reader);
    *reader = (struct reader){
        {reader_next, reader_close, reader_next_operators},
        segments,
        process,
        wanted,
        notes,
        first_wanted_segment(segments, wanted),
        .file.fd = -1,
        .has_started = wanted->skips_before_step <= 0,
        .time_ns = process->begin_ns,
        .step = NO_STEP,
        .last_step_end_ns = INT64_MIN,
        .repeats_until_ns = -1,
    };
    return &reader->cursor;
}

/* Of the blocks from here on. */
static bool read_latest(struct block_file *file, struct process *process, int64_t *last_ns)
{
    struct buffer payload = {0};
    bool found = false;
    for (struct block_header header; block_file_next(file, &header);) {
        struct process described;
        if (header.kind == BLOCK_EVENTS && time_is_plausible(header.last_ns)) {
            *last_ns = MAX(*last_ns, header.last_ns);
        } else if (header.kind == BLOCK_PROCESS && block_file_read(file, &header, &payload) &&
                   fields_scan_process(&described, buffer_text(&payload))) {
            *process = described;
            found = true;
        }
    }
    buffer_free(&payload);
    return found;
}

static int read_description(const char *path, struct process *process, int64_t *last_ns,
                            struct error *err)
{
    struct block_file file;
    if (block_file_open(&file, path, err) < 0)
        return -1;
    /* The end of a file mostly has both, once its process has ended. */
    bool found = false;
    int64_t tail_ns = 0;
    if (block_file_go_near_end(&file))
        found = read_latest(&file, process, &tail_ns) && tail_ns && !file.damaged_bytes;
    if (found) {
        *last_ns = MAX(*last_ns, tail_ns);
    } else {
        file.next = 0;
        found = read_latest(&file, process, last_ns);
    }
    if (!found && file.newer_version)
        error_set(err, "%s is in format %u, which needs a newer steptrace", path,
                  file.newer_version);
    else if (!found)
        error_set(err, "%s is %s", path,
                  file.damaged_bytes ? "corrupt, or is not a steptrace file"
                                     : "cut short before its first block ends");
    block_file_close(&file);
    return found ? 0 : -1;
}

int trace_read_process(struct segment_list segments, struct process *process, struct error *err)
{
    int64_t last_ns = 0;
    for (size_t i = segments.count; i-- > 0;) {
        if (read_description(segments.paths[i], process, &last_ns, err) == 0) {
            process->end_ns = MAX(process->end_ns, last_ns);
            return 0;
        }
    }
    return -1;
}
