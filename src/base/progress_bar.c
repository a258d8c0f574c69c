#include "base/progress_bar.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"

#define PATIENCE_NS (500 * NS_PER_MS)
#define REDRAW_NS (100 * NS_PER_MS)
#define CELLS 30

static struct {
    const char *label;
    int64_t total, done;
    int64_t due_ns; /* 0 before any work */
    int depth;
    int width; /* as last drawn */
    bool is_forbidden, is_on;
} bar;

void progress_bar_allow(bool is_allowed)
{
    bar.is_forbidden = !is_allowed;
    bar.due_ns = 0;
}

/* A job in the background must not draw over what its user types. */
bool progress_bar_is_allowed(void)
{
    pid_t in_front = isatty(STDERR_FILENO) ? tcgetpgrp(STDERR_FILENO) : 0;
    return !bar.is_forbidden && (in_front < 0 || in_front == getpgrp());
}

static void draw(const char *label, double share)
{
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    bar.due_ns = bar.due_ns ? bar.due_ns : now_ns + PATIENCE_NS;
    if (now_ns < bar.due_ns)
        return;
    bar.due_ns = now_ns + REDRAW_NS;
    if (!progress_bar_is_allowed())
        return;
    char cells[CELLS + 1] = "", line[128];
    memset(cells, '#', (size_t)(share * CELLS));
    int width =
        snprintf(line, sizeof line, "%s [%-*s] %3d%%", label, CELLS, cells, (int)(share * 100));
    bar.width = MAX(bar.width, width);
    fprintf(stderr, "\r%-*s", bar.width, line);
}

void progress_bar_begin(const char *label, int64_t total)
{
    if (bar.depth++)
        return;
    bar.is_on = progress_bar_is_allowed();
    bar.label = label;
    bar.total = MAX(total, 1);
    bar.done = 0;
    progress_bar_advance(0);
}

void progress_bar_advance(int64_t amount)
{
    if (bar.depth != 1 || !bar.is_on)
        return;
    bar.done = MAX(MIN(bar.done + amount, bar.total), 0);
    draw(bar.label, (double)bar.done / (double)bar.total);
}

void progress_bar_lengthen(int64_t amount)
{
    bar.total = bar.depth == 1 ? saturating_add(bar.total, amount) : bar.total;
}

void progress_bar_end(void)
{
    if (--bar.depth == 0)
        progress_bar_wipe();
}

void progress_bar_offer(const char *label, double share)
{
    if (!bar.depth)
        draw(label, MAX(MIN(share, 1), 0));
}

void progress_bar_wipe(void)
{
    if (bar.width > 0)
        fprintf(stderr, "\r%*s\r", bar.width, "");
    bar.width = 0;
}

void progress_bar_disown(void)
{
    bar.is_forbidden = true;
    bar.width = 0;
}
