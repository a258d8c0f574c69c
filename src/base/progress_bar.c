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
    const char *label; /* NULL without a bar */
    int64_t total, done, due_ns;
    int width; /* as last drawn */
} bar;
static bool is_forbidden;

void progress_bar_allow(bool is_allowed)
{
    is_forbidden = !is_allowed;
}

void progress_bar_begin(const char *label, int64_t total)
{
    progress_bar_end();
    if (is_forbidden || !isatty(STDERR_FILENO))
        return;
    bar.label = label;
    bar.total = MAX(total, 1);
    bar.done = 0;
    bar.due_ns = clock_ns(CLOCK_MONOTONIC) + PATIENCE_NS;
}

void progress_bar_advance(int64_t amount)
{
    if (!bar.label)
        return;
    bar.done = MIN(bar.done + amount, bar.total);
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    if (now_ns < bar.due_ns)
        return;
    bar.due_ns = now_ns + REDRAW_NS;
    double share = (double)bar.done / (double)bar.total;
    char cells[CELLS + 1] = "";
    memset(cells, '#', (size_t)(share * CELLS));
    bar.width = fprintf(stderr, "\r%s [%-*s] %3d%%", bar.label, CELLS, cells, (int)(share * 100));
}

void progress_bar_end(void)
{
    if (bar.width > 0)
        fprintf(stderr, "\r%*s\r", bar.width, "");
    bar.label = NULL;
    bar.width = 0;
}

void progress_bar_lengthen(int64_t amount)
{
    bar.total = saturating_add(bar.total, amount);
}

void progress_bar_disown(void)
{
    bar.label = NULL;
    bar.width = 0;
}
