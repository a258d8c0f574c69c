#include "collector/watched.h"

#include <stdlib.h>
#include <unistd.h>

static void write_as(struct watched *watched, struct event event, const struct event *author)
{
    frames_write(&watched->frames, event_stack(&event), watched->writer);
    event.thread = author->thread;
    event.thread_name = author->thread_name;
    event.time_ns = watched->now.time_ns;
    event.step = watched->now.step;
    trace_writer_add(watched->writer, &event);
}

void watched_write(struct watched *watched, const struct event *event)
{
    write_as(watched, *event, &watched->now);
}

void watched_write_for_thread(struct watched *watched, const struct event *event)
{
    write_as(watched, *event, event);
}

void watched_post(struct watched *watched, const struct event *event)
{
    ARRAY_RESERVE(watched->posted, watched->posted_capacity, watched->posted_count + 1);
    size_t at = watched->posted_count++;
    for (; at > 0 && watched->posted[at - 1].time_ns > event->time_ns; at--)
        watched->posted[at] = watched->posted[at - 1];
    watched->posted[at] = *event;
}

struct text watched_keep(struct watched *watched, struct text text)
{
    char *copy = xcalloc(text.size + 1, 1);
    text_copy(copy, text.size + 1, text);
    ARRAY_RESERVE(watched->kept_texts, watched->kept_capacity, watched->kept_count + 1);
    watched->kept_texts[watched->kept_count++] = copy;
    return (struct text){copy, text.size};
}

void watched_forget_posted(struct watched *watched, size_t count)
{
    watched->posted_count -= count;
    if (watched->posted_count)
        memmove(watched->posted, watched->posted + count,
                watched->posted_count * sizeof *watched->posted);
    while (!watched->posted_count && watched->kept_count)
        free(watched->kept_texts[--watched->kept_count]);
}

void watched_free(struct watched *watched)
{
    watched_forget_posted(watched, watched->posted_count);
    free(watched->posted);
    free(watched->kept_texts);
    frames_free(&watched->frames);
    trace_writer_close(watched->writer);
    if (watched->memory_fd >= 0)
        close(watched->memory_fd);
}
