#include "import/ascend/framework.h"

#include <ctype.h>
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>

#define MAX_LANES 1024
#define LONGEST_TEXT 4096
#define FIXED_SIZE offsetof(struct framework_event, name)
#define BACKWARD_PREFIX "autograd::engine::evaluate_function: "

struct handover {
    struct framework *framework;
    struct feed *feed;
    struct kineto_calls calls;
    struct buffer dims, types;
};

void framework_add(struct framework *framework, const struct framework_event *event)
{
    if (!time_is_plausible(event->begin_ns) || !time_is_plausible(event->end_ns))
        return;
    struct map *lanes = &framework->lanes;
    if (!lanes->count || event->begin_ns < framework->begin_ns)
        framework->begin_ns = event->begin_ns;
    const uint64_t *known = map_find(lanes, event->thread);
    uint64_t lane = known ? *known : MIN(lanes->count, MAX_LANES - 1);
    if (!known && lanes->count < MAX_LANES)
        *map_at(lanes, event->thread) = lane;
    struct buffer *bytes = &framework->scratch;
    bool has_inputs = event->dims.size <= LONGEST_TEXT && event->types.size <= LONGEST_TEXT;
    bytes->size = 0;
    buffer_add(bytes, event, FIXED_SIZE);
    buffer_add_text(bytes, (struct text){event->name.data, MIN(event->name.size, LONGEST_TEXT)});
    buffer_add_text(bytes, has_inputs ? event->dims : text_of(""));
    buffer_add_text(bytes, has_inputs ? event->types : text_of(""));
    uint64_t outer_first = (uint64_t)(INT64_MAX - event->end_ns);
    spool_add(&framework->spool, (uint32_t)lane,
              (struct spool_record){(uint64_t)event->begin_ns, outer_first, buffer_text(bytes)});
}

static struct framework_event unpack(struct text bytes)
{
    struct framework_event event;
    memcpy(&event, bytes.data, FIXED_SIZE);
    struct scanner in =
        scanner_over((struct text){bytes.data + FIXED_SIZE, bytes.size - FIXED_SIZE});
    event.name = scan_text(&in);
    event.dims = scan_text(&in);
    event.types = scan_text(&in);
    return event;
}

/* "32,3;;64" becomes [[32,3],[],[64]]. Gives the number of inputs. */
static size_t respell_dims(struct text dims, struct buffer *out)
{
    size_t count = 1;
    uint8_t *start = buffer_room(out, 3 * dims.size + 4), *at = mempcpy(start, "[[", 2);
    for (const char *c = dims.data; c < dims.data + dims.size; c++) {
        bool has_digit_next = c + 1 < dims.data + dims.size && isdigit((uint8_t)c[1]);
        if (*c == ';') {
            at = mempcpy(at, "],[", 3);
            count++;
        } else if (isdigit((uint8_t)*c) || (*c == ',' && isdigit(at[-1]) && has_digit_next)) {
            *at++ = (uint8_t)*c;
        }
    }
    out->size = (size_t)((uint8_t *)mempcpy(at, "]]", 2) - start);
    return count;
}

static size_t respell_types(struct text types, struct buffer *out)
{
    size_t count = 1;
    uint8_t *start = buffer_room(out, 3 * types.size + 4), *at = mempcpy(start, "[\"", 2);
    for (const char *c = types.data; c < types.data + types.size; c++) {
        if (*c == ';') {
            at = mempcpy(at, "\",\"", 3);
            count++;
        } else if (*c >= ' ' && *c != '"' && *c != '\\') {
            *at++ = (uint8_t)*c;
        }
    }
    out->size = (size_t)((uint8_t *)mempcpy(at, "\"]", 2) - start);
    return count;
}

static void hand_over(struct handover *to, const struct framework_event *given)
{
    struct kineto_threads *threads = &to->framework->threads;
    char sequence[24];
    snprintf(sequence, sizeof sequence, "%" PRId64, given->sequence);
    struct json_member args[4] = {
        {text_of("Sequence number"), {JSON_NUMBER, text_of(sequence)}},
        {text_of("Fwd thread id"), {JSON_NUMBER, text_of(given->forward_thread > 0 ? "1" : "0")}},
    };
    struct trace_event event = {given->kind == ARROW_TAIL ? 's' : 'f', given->name,
                                .id = args[0].value, .args = args, .arg_count = 2};
    to->dims.size = to->types.size = 0;
    if (given->types.size &&
        respell_dims(given->dims, &to->dims) == respell_types(given->types, &to->types)) {
        args[2] = (struct json_member){text_of("Input Dims"), {JSON_ARRAY, buffer_text(&to->dims)}};
        args[3] =
            (struct json_member){text_of("Input type"), {JSON_ARRAY, buffer_text(&to->types)}};
        event.arg_count = 4;
    }
    struct kineto_record record = {&event, to->feed, given->thread, given->begin_ns, given->end_ns};
    if (given->kind == FRAMEWORK_OPERATOR)
        kineto_threads_take_call(threads, &to->calls, &record, SPAN_OPERATOR);
    else if (given->kind == FRAMEWORK_FUNCTION)
        kineto_threads_take_function(threads, &record);
    else
        kineto_threads_take_arrow(threads, &record);
}

/* The engine's call of a backward node has no number here, so it waits for that of the node. */
static void feed_lane(struct handover *to, uint32_t lane)
{
    struct buffer *held = &to->framework->scratch;
    struct spool_reader *reader = spool_read(&to->framework->spool, lane);
    held->size = 0;
    for (bool has_more = true; has_more;) {
        struct spool_record record;
        has_more = spool_next(reader, &record);
        struct framework_event event =
            has_more ? unpack(record.bytes) : (struct framework_event){0};
        if (held->size) {
            struct framework_event call = unpack(buffer_text(held));
            if (has_more && event.forward_thread > 0)
                call.sequence = event.sequence;
            hand_over(to, &call);
            held->size = 0;
        }
        if (text_starts_with(event.name, BACKWARD_PREFIX))
            buffer_add(held, record.bytes.data, record.bytes.size);
        else if (has_more)
            hand_over(to, &event);
    }
    spool_reader_close(reader);
}

int framework_feed(struct framework *framework, struct feed *feed, struct error *err)
{
    if (spool_flush(&framework->spool, err) < 0)
        return -1;
    struct handover to = {framework, feed};
    for (uint32_t lane = 0; lane < framework->lanes.count; lane++)
        feed_lane(&to, lane);
    kineto_threads_flush(&framework->threads, feed);
    kineto_calls_flush(&to.calls, feed);
    kineto_calls_free(&to.calls);
    buffer_free(&to.dims);
    buffer_free(&to.types);
    return spool_flush(&framework->spool, err);
}

void framework_free(struct framework *framework)
{
    spool_free(&framework->spool);
    map_free(&framework->lanes);
    buffer_free(&framework->scratch);
    kineto_threads_free(&framework->threads);
}
