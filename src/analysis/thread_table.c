#include "analysis/thread_table.h"

#include <stdlib.h>

/* Keeps memory bounded when threads and processes come and go for weeks. */
#define MAX_ROWS 100000
#define OTHERS "(others)"

static void add_to(int64_t *sum, int64_t more)
{
    *sum = saturating_add(*sum, MAX(more, 0));
}

static void add_time(struct thread_time *sum, const struct thread_time *more)
{
    add_to(&sum->elapsed_ns, more->elapsed_ns);
    add_to(&sum->on_cpu_ns, more->on_cpu_ns);
    add_to(&sum->waiting_ns, more->waiting_ns);
    add_to(&sum->minor_faults, more->minor_faults);
    add_to(&sum->major_faults, more->major_faults);
}

int64_t thread_blocked_ns(const struct thread_time *time)
{
    return MAX(time->elapsed_ns - saturating_add(time->on_cpu_ns, time->waiting_ns), 0);
}

static bool has_room_for(const struct table *keys, struct text key)
{
    return keys->count < MAX_ROWS || table_find(keys, key) != TABLE_MISSING;
}

static struct thread_row *row_of(struct thread_table *table, int64_t pid, const struct event *event)
{
    int64_t ids[] = {pid, event->thread};
    struct text key = {(const char *)ids, sizeof ids}, name = event->thread_name;
    if (!has_room_for(&table->keys, key)) {
        ids[0] = ids[1] = -1;
        name = text_of(OTHERS);
    }
    uint32_t index = table_add(&table->keys, key);
    table->count = table->keys.count;
    ARRAY_RESERVE(table->rows, table->capacity, table->count);
    struct thread_row *row = &table->rows[index];
    row->pid = ids[0];
    row->thread = ids[1];
    /* A thread starts with its parent's name, so the latest is the best. */
    if (name.size)
        text_copy(row->name, sizeof row->name, name);
    return row;
}

void thread_table_add(struct thread_table *table, int64_t pid, const struct event *event,
                      bool keep_step)
{
    struct thread_row *row = row_of(table, pid, event);
    add_time(&row->time, &event->thread_time);
    if (!keep_step)
        return;
    ARRAY_RESERVE(row->steps, row->step_capacity, row->step_count + 1);
    if (!row->step_count || row->steps[row->step_count - 1].step != event->step)
        row->steps[row->step_count++].step = event->step;
    add_time(&row->steps[row->step_count - 1].time, &event->thread_time);
}

void thread_table_add_rival(struct thread_table *table, const struct rival *rival)
{
    struct rival_row who = {rival->pid > 0 ? rival->pid : -1};
    struct text key = {(const char *)&who, offsetof(struct rival_row, cpu_ns)};
    text_copy(who.name, sizeof who.name, rival->name);
    if (!has_room_for(&table->rival_keys, key))
        who = (struct rival_row){-1, OTHERS};
    uint32_t index = table_add(&table->rival_keys, key);
    ARRAY_RESERVE(table->rivals, table->rival_capacity, table->rival_count + 1);
    if (index == table->rival_count)
        table->rivals[table->rival_count++] = who;
    add_to(&table->rivals[index].cpu_ns, rival->cpu_ns);
}

static int by_time_on_cpu(const void *left, const void *right)
{
    const struct thread_row *a = left, *b = right;
    if (a->time.on_cpu_ns != b->time.on_cpu_ns)
        return a->time.on_cpu_ns > b->time.on_cpu_ns ? -1 : 1;
    return (a->thread > b->thread) - (a->thread < b->thread);
}

static int by_time_taken(const void *left, const void *right)
{
    const struct rival_row *a = left, *b = right;
    if (a->cpu_ns != b->cpu_ns)
        return a->cpu_ns > b->cpu_ns ? -1 : 1;
    return (a->pid > b->pid) - (a->pid < b->pid);
}

void thread_table_finish(struct thread_table *table)
{
    if (table->count)
        qsort(table->rows, table->count, sizeof *table->rows, by_time_on_cpu);
    if (table->rival_count)
        qsort(table->rivals, table->rival_count, sizeof *table->rivals, by_time_taken);
}

void thread_table_free(struct thread_table *table)
{
    for (size_t i = 0; i < table->count; i++)
        free(table->rows[i].steps);
    free(table->rows);
    free(table->rivals);
    table_free(&table->keys);
    table_free(&table->rival_keys);
}
