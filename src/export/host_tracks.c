#include "export/host_tracks.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "analysis/host_readings.h"

/* A track, which starts with its first value above 0. */
struct line {
    char name[128];
    const char *unit;
    bool in_thousandths;
    uint32_t track;
    int64_t shown_value, shown_ns, known_until_ns;
};

struct thread_share {
    struct line on_cpu, waiting;
};

struct host_lines {
    struct tracks *tracks;
    struct output *out;
    int64_t origin_ns;
    struct line *lines;
    size_t count, capacity;
};

static void draw(struct tracks *tracks, struct line *line, int64_t time_ns, double value)
{
    int64_t number = in_thousandths(line->in_thousandths ? value : value / 1000);
    if (number == line->shown_value)
        return;
    line->shown_value = number;
    line->shown_ns = MAX(line->shown_ns, time_ns);
    struct point point = {.unit = line->unit,
                          .time_ns = line->shown_ns,
                          .value = number,
                          .in_thousandths = line->in_thousandths};
    tracks_place_point(tracks, line->name, &line->track, &point);
    tracks->sink->point(tracks->sink, &point);
}

/* Or a viewer would carry the last rate on, over time of which nothing is known. */
static void end_rate(struct tracks *tracks, struct line *line)
{
    draw(tracks, line, line->known_until_ns, 0);
}

/* From the start of its interval, so that it lies over what caused it. */
static void draw_rate(struct tracks *tracks, struct line *line, int64_t begin_ns, int64_t end_ns,
                      double rate)
{
    if (begin_ns - line->known_until_ns > (end_ns - begin_ns) / 2)
        end_rate(tracks, line);
    draw(tracks, line, begin_ns, rate);
    line->known_until_ns = end_ns;
}

static void name_line(struct line *line, const struct counter_series *series)
{
    enum measure measure = host_counter_measure(series->counter);
    snprintf(line->name, sizeof line->name, "%s%s%s", host_counter_name(series->counter),
             *series->device ? " " : "", series->device);
    line->unit = measure == LEVEL_UNITLESS ? "as given" : measure_shown_unit(measure);
    line->in_thousandths = (measure_is_total(measure) && measure != TOTAL_BYTES) ||
                           measure == LEVEL_MILLIWATTS || measure == LEVEL_MILLI_GB_PER_S;
}

static void draw_interval(void *context, const struct host_interval *interval)
{
    struct host_lines *all = context;
    ARRAY_RESERVE(all->lines, all->capacity, interval->series_count);
    for (; all->count < interval->series_count; all->count++)
        name_line(&all->lines[all->count], &interval->series[all->count]);
    int64_t begin_ns = shown_time(all->origin_ns, interval->begin_ns);
    int64_t end_ns = shown_time(all->origin_ns, interval->end_ns);
    for (size_t i = 0; i < all->count; i++) {
        enum measure measure = host_counter_measure(interval->series[i].counter);
        double value = host_interval_value(interval, i);
        if (value < 0 || measure == LEVEL_SPEED)
            continue;
        if (measure_is_total(measure))
            draw_rate(all->tracks, &all->lines[i], begin_ns, end_ns, value);
        else
            draw(all->tracks, &all->lines[i], end_ns, value);
    }
    output_drain(all->out);
}

void host_tracks_add(struct tracks *tracks, struct source *source,
                     const struct selection *selection, struct output *out)
{
    struct host_lines all = {tracks, out, source_attempt(source)->begin_ns};
    const struct process *process = tracks->process;
    host_readings_walk(source, selection, process, draw_interval, &all);
    /* Each epoch has new workers, whose levels must not add up on the screen. */
    bool is_gone = process->role == ROLE_LOADER_WORKER && process->ended;
    for (size_t i = 0; i < all.count; i++) {
        if (all.lines[i].known_until_ns)
            end_rate(tracks, &all.lines[i]);
        else if (is_gone)
            draw(tracks, &all.lines[i], shown_time(all.origin_ns, process->end_ns), 0);
    }
    free(all.lines);
}

static struct line share_line(const struct event *event, const char *what)
{
    struct line line = {.unit = "%", .in_thousandths = true};
    struct text name = event->thread_name.size ? event->thread_name : text_of("thread");
    snprintf(line.name, sizeof line.name, "%.*s (tid %" PRIu32 ") %s", (int)MIN(name.size, 64),
             name.data, event->thread, what);
    return line;
}

void thread_shares_add(struct thread_shares *shares, const struct event *event)
{
    const struct thread_time *time = &event->thread_time;
    if (time->elapsed_ns <= 0)
        return;
    uint64_t *number = map_at(&shares->index, event->thread);
    if (!*number) {
        *number = shares->index.count;
        ARRAY_RESERVE(shares->threads, shares->capacity, *number);
        shares->threads[*number - 1] = (struct thread_share){
            share_line(event, "on CPU"), share_line(event, "waiting for a CPU")};
    }
    struct thread_share *thread = &shares->threads[*number - 1];
    int64_t begin_ns = shown_time(shares->origin_ns, event->time_ns - time->elapsed_ns);
    int64_t end_ns = shown_time(shares->origin_ns, event->time_ns);
    draw_rate(shares->tracks, &thread->on_cpu, begin_ns, end_ns,
              measure_rate(TOTAL_NS, MIN(time->on_cpu_ns, time->elapsed_ns), time->elapsed_ns));
    draw_rate(shares->tracks, &thread->waiting, begin_ns, end_ns,
              measure_rate(TOTAL_NS, MIN(time->waiting_ns, time->elapsed_ns), time->elapsed_ns));
}

void thread_shares_end(struct thread_shares *shares)
{
    for (size_t i = 0; i < shares->index.count; i++) {
        end_rate(shares->tracks, &shares->threads[i].on_cpu);
        end_rate(shares->tracks, &shares->threads[i].waiting);
    }
    map_free(&shares->index);
    free(shares->threads);
    *shares = (struct thread_shares){shares->tracks, shares->origin_ns};
}
