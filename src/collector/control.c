#include "collector/control.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/alloc.h"
#include "collector/beat.h"
#include "collector/cpu_sampler.h"
#include "collector/device_counters.h"
#include "collector/devices/reader.h"
#include "collector/host_counters.h"
#include "collector/orders.h"
#include "model/host_counter.h"
#include "ring/solo.h"

#define DEFAULT_SAMPLE_HZ 100

struct control {
    struct observer observer;
    struct control *next;
    struct watched *watched;
    const struct step_fold *fold;
    struct observer *sampler, *counters; /* NULL while off */
    struct observer *devices;            /* NULL until it uses one */
    bool wants_device_sys;
    /* The job can write over the ring's copies. */
    uint32_t sources_off, version, stops;
    struct order window;
    int64_t off_due_ns[SOURCE_COUNT]; /* of one that is on for a time; else 0 */
};

struct node_control {
    struct observer observer;
    const char *run_directory;
    struct observer *counters;
    int64_t orders_due_ns;
};

static struct control *controls;

static bool is_on(const struct control *control, enum control_source source)
{
    return !(control->sources_off >> source & 1);
}

static void look_if_due(struct observer *held, int64_t now_ns, int64_t *due_ns)
{
    if (held && held->due_ns <= now_ns)
        held->look(held, now_ns);
    if (held)
        *due_ns = MIN(*due_ns, held->due_ns);
}

static void close_held(struct observer **held, int64_t now_ns)
{
    if (*held)
        (*held)->close(*held, now_ns);
    *held = NULL;
}

/* One sampler can make another due. */
static void follow_samplers(void)
{
    for (struct control *control = controls; control; control = control->next)
        if (control->sampler)
            control->observer.due_ns = MIN(control->observer.due_ns, control->sampler->due_ns);
}

static void look(struct observer *observer, int64_t now_ns)
{
    struct control *control = (struct control *)observer;
    struct control_words *words = &control->watched->ring->control;
    observer->due_ns = beat_after(now_ns);
    int64_t wake_ns = words->wake_ns;
    if (wake_ns > 0) {
        int64_t left_ns = wake_ns - clock_ns(CLOCK_MONOTONIC);
        if (left_ns <= 0)
            words->bell = true;
        else if (left_ns < observer->due_ns - now_ns)
            observer->due_ns = now_ns + left_ns;
    }
    if (control->sampler) {
        control->sampler->look(control->sampler, now_ns);
        follow_samplers();
    }
    look_if_due(control->counters, now_ns, &observer->due_ns);
    control->devices =
        control->devices
            ?: device_counters_open(control->watched, control->fold, &control->wants_device_sys);
    if (control->devices) {
        control->devices->look(control->devices, now_ns);
        observer->due_ns = MIN(observer->due_ns, control->devices->due_ns);
    }
}

static void close_control(struct observer *observer, int64_t now_ns)
{
    struct control *control = (struct control *)observer, **link = &controls;
    while (*link != control)
        link = &(*link)->next;
    *link = control->next;
    close_held(&control->sampler, now_ns);
    close_held(&control->counters, now_ns);
    close_held(&control->devices, now_ns);
    if (observer->fd >= 0)
        close(observer->fd);
    free(control);
}

static void follow_sources(struct control *control, int64_t now_ns)
{
    control->watched->ring->control.sources_off = control->sources_off;
    solo_end(control->watched->ring);
    if (!is_on(control, SOURCE_SAMPLING)) {
        close_held(&control->sampler, now_ns);
    } else if (!control->sampler && (control->sampler = cpu_sampler_open(control->watched))) {
        epoll_ctl(control->observer.fd, EPOLL_CTL_ADD, control->sampler->fd,
                  &(struct epoll_event){EPOLLIN});
    }
    if (!is_on(control, SOURCE_COUNTERS))
        close_held(&control->counters, now_ns);
    else if (!control->counters)
        control->counters = process_counters_open(control->watched);
    control->wants_device_sys = is_on(control, SOURCE_DEVICE_COUNTERS);
    control->observer.due_ns = now_ns;
}

struct observer *control_open(struct watched *watched, const struct step_fold *fold)
{
    struct control *control = xcalloc(1, sizeof *control);
    *control = (struct control){
        {look, close_control, 0, epoll_create1(EPOLL_CLOEXEC)}, controls, watched, fold};
    controls = control;
    const struct host_options *host = &watched->process.facts.host;
    control->sources_off = (host->sample_hz ? 0 : 1U << SOURCE_SAMPLING) |
                           (host->sources & HOST_COUNTER_SOURCES ? 0 : 1U << SOURCE_COUNTERS) |
                           (host->device_sources ? 0 : 1U << SOURCE_DEVICE_COUNTERS);
    /* Orders that a killed collector passed on still hold. In a new ring, these are zero. */
    const struct control_words *words = &watched->ring->control;
    control->sources_off |= words->sources_off & ((1U << SOURCE_COUNT) - 1);
    control->version = (words->order_version + 1) & ~1U;
    control->stops = words->stops;
    follow_sources(control, MAX(watched->now.time_ns, watched->process.begin_ns));
    /* So that it says when it wants to be woken. */
    watched->ring->control.bell = true;
    return &control->observer;
}

static enum source_state state_of(const struct control *control, enum control_source source)
{
    const struct process_facts *facts = &control->watched->process.facts;
    bool is_python = control->watched->ring->python.ready;
    if ((source == SOURCE_AUTO && (facts->level != LEVEL_AUTO || !facts->budget_ppm)) ||
        (source == SOURCE_OSRT && !(facts->host.sources & 1U << HOST_OSRT)) ||
        (source == SOURCE_FUNCTIONS && (!is_python || !*facts->functions)) ||
        (source == SOURCE_GC && !is_python))
        return SOURCE_IS_ABSENT;
    return is_on(control, source) ? SOURCE_IS_ON : SOURCE_IS_OFF;
}

static void switch_sources(struct control *control, const struct order *order, int64_t now_ns)
{
    struct process *process = &control->watched->process;
    struct host_options *host = &process->facts.host;
    bool on = order->kind == ORDER_ON;
    for (int source = 0; source < SOURCE_COUNT; source++) {
        enum source_state state = state_of(control, source);
        if (!(order->sources >> source & 1))
            continue;
        /* One that was on for good stays so. */
        bool is_timed = on && order->ns && (state == SOURCE_IS_OFF || control->off_due_ns[source]);
        control->off_due_ns[source] = is_timed ? saturating_add(now_ns, order->ns) : 0;
        if (state != (on ? SOURCE_IS_OFF : SOURCE_IS_ON))
            continue;
        control->sources_off ^= 1U << source;
        if (source != SOURCE_AUTO)
            process_note(process,
                         "The source '%s' was off for part of the run (see 'steptrace ctl'), and "
                         "its figures cover the rest.",
                         control_source_name(source));
    }
    if (is_on(control, SOURCE_SAMPLING)) {
        uint32_t hz = order->sample_hz ?: host->sample_hz ?: DEFAULT_SAMPLE_HZ;
        if (hz != host->sample_hz)
            close_held(&control->sampler, now_ns);
        host->sample_hz = hz;
    }
    if (is_on(control, SOURCE_COUNTERS) && !(host->sources & HOST_COUNTER_SOURCES))
        host->sources |= HOST_COUNTER_SOURCES;
    if (is_on(control, SOURCE_DEVICE_COUNTERS) && !host->device_sources)
        host->device_sources = (1U << DEVICE_SOURCE_COUNT) - 1;
    follow_sources(control, now_ns);
}

static void pass_on_window(struct control *control, const struct order *order)
{
    struct control_words *words = &control->watched->ring->control;
    control->window = order->kind == ORDER_START ? *order : (struct order){.level = LEVEL_STEP};
    /* Slices of a second stand in for steps, and the job knows nothing of them. */
    if (control->window.steps && control->watched->process.step_source <= STEPS_BY_TIME) {
        control->window.ns = control->window.steps * NS_PER_SECOND;
        control->window.steps = 0;
    }
    control->stops += order->kind == ORDER_STOP;
    words->order_version = ++control->version;
    words->stops = control->stops;
    words->order_level = control->window.level;
    words->order_first_step = control->window.first_step;
    words->order_steps = control->window.steps;
    words->order_ns = control->window.ns;
    words->order_version = ++control->version;
    words->bell = true;
}

static struct answer describe(const struct control *control)
{
    const struct watched *watched = control->watched;
    const struct control_words *words = &watched->ring->control;
    struct answer answer = {ORDER_MAGIC, watched->process.step_source > STEPS_BY_TIME,
                            watched->process.facts.can_record_operators};
    answer.is_pending = words->heeded_version != control->version;
    uint32_t level = words->level, window = words->window;
    answer.level = level < LEVEL_COUNT ? level : LEVEL_STEP;
    answer.window = window < WINDOW_STATE_COUNT ? window : WINDOW_NONE;
    if (answer.is_pending)
        answer.window = control->window.level == LEVEL_STEP ? WINDOW_NONE : WINDOW_WAITING;
    if (answer.window == WINDOW_WAITING) {
        answer.steps_left = control->window.steps;
        answer.ns_left = control->window.ns;
    } else if (answer.window == WINDOW_OPEN) {
        int64_t until_ns = words->until_ns, now_ns = clock_ns(CLOCK_MONOTONIC);
        answer.steps_left = words->steps_left;
        answer.ns_left = until_ns == INT64_MAX ? 0 : MAX(until_ns, now_ns + 1) - now_ns;
    }
    for (int source = 0; source < SOURCE_COUNT; source++)
        answer.sources[source] = state_of(control, source);
    answer.sample_hz = control->sampler ? watched->process.facts.host.sample_hz : 0;
    answer.step = watched->now.step;
    answer.last_step_ns = control->fold->last_step_ns;
    answer.auto_period = answer.sources[SOURCE_AUTO] == SOURCE_IS_ON ? words->auto_period : 0;
    return answer;
}

static void take_order(int folder, const char *name, int64_t now_ns)
{
    struct control *control = controls;
    while (control &&
           !text_starts_with(text_of(name), orders_address_of(&control->watched->process).text))
        control = control->next;
    struct order order;
    /* Whoever removes it decides whether it was obeyed or withdrawn. */
    if (!control || !orders_read(folder, name, &order, sizeof order) || !order_is_valid(&order) ||
        unlinkat(folder, name, 0) < 0)
        return;
    if (order.kind == ORDER_START || order.kind == ORDER_STOP)
        pass_on_window(control, &order);
    else if (order.kind != ORDER_STATUS)
        switch_sources(control, &order, now_ns);
    struct answer answer = describe(control);
    char answer_name[NAME_MAX + 1];
    snprintf(answer_name, sizeof answer_name, "%.*s" ANSWER_SUFFIX,
             (int)(strlen(name) - strlen(ORDER_SUFFIX)), name);
    orders_write(folder, answer_name, &answer, sizeof answer);
}

static int is_order(const struct dirent *entry)
{
    const char *dot = strchr(entry->d_name, '.');
    return dot && strcmp(dot, ORDER_SUFFIX) == 0;
}

static void take_orders(const char *run_directory, int64_t now_ns)
{
    struct error ignored;
    int folder = orders_open_folder(run_directory, false, &ignored);
    if (folder < 0)
        return;
    struct dirent **entries = NULL;
    int count = scandirat(folder, ".", &entries, is_order, alphasort);
    for (int i = 0; i < count; i++) {
        take_order(folder, entries[i]->d_name, now_ns);
        free(entries[i]);
    }
    free(entries);
    close(folder);
}

/* The machine is read for as long as any of its processes is. */
static void follow_counters(struct node_control *node, int64_t now_ns)
{
    const struct control *reader = controls;
    while (reader && !is_on(reader, SOURCE_COUNTERS))
        reader = reader->next;
    if (!reader)
        close_held(&node->counters, now_ns);
    else if (!node->counters)
        node->counters = machine_counters_open(node->run_directory, &reader->watched->process);
}

static void switch_off_when_due(int64_t now_ns)
{
    for (struct control *control = controls; control; control = control->next) {
        struct order order = {ORDER_MAGIC, ORDER_OFF};
        for (int source = 0; source < SOURCE_COUNT; source++)
            if (control->off_due_ns[source] && control->off_due_ns[source] <= now_ns)
                order.sources |= 1U << source;
        if (order.sources)
            switch_sources(control, &order, now_ns);
    }
}

static void look_at_node(struct observer *observer, int64_t now_ns)
{
    struct node_control *node = (struct node_control *)observer;
    if (!observer->due_ns || node->orders_due_ns <= now_ns) {
        node->orders_due_ns = beat_in(now_ns, ORDERS_INTERVAL_NS - BEAT_NS);
        switch_off_when_due(now_ns);
        take_orders(node->run_directory, now_ns);
        follow_counters(node, now_ns);
        device_readers_reap();
    }
    observer->due_ns = node->orders_due_ns;
    look_if_due(node->counters, now_ns, &observer->due_ns);
}

static void close_node(struct observer *observer, int64_t now_ns)
{
    close_held(&((struct node_control *)observer)->counters, now_ns);
    free(observer);
}

struct observer *control_open_node(const char *run_directory)
{
    struct node_control *node = xcalloc(1, sizeof *node);
    *node = (struct node_control){{look_at_node, close_node, 0, -1}, run_directory};
    follow_counters(node, 0);
    return &node->observer;
}
