#include "analysis/lateness.h"

#include <stdlib.h>

#include "base/quantile.h"

struct pass {
    struct lateness *lateness;
    size_t members;
    double *own_ns;
};

static void take_row(void *context, const struct row *row)
{
    struct pass *pass = context;
    struct lateness *lateness = pass->lateness;
    size_t column = step_column(&lateness->columns, row->step);
    if (column == SIZE_MAX)
        return;
    for (size_t member = 0; member < pass->members; member++)
        pass->own_ns[member] = row->cells[member].of[MEASURE_OWN];
    double median_ns = quantile(pass->own_ns, pass->members, 0.5);
    for (size_t i = 0; i < lateness->rank_count; i++) {
        struct late_cell *cell = &lateness->ranks[i].cells[column];
        double ns = row->cells[lateness->ranks[i].member].of[MEASURE_OWN] - median_ns;
        cell->sum_ns += ns * row->weight;
        if (lateness->weights[column] <= 0 || ns > cell->worst_ns) {
            cell->worst_ns = (float)ns;
            cell->worst_step = row->step;
        }
    }
    lateness->weights[column] += row->weight;
}

static enum lateness_gap find_gap(const struct overview *overview, const struct step_columns *steps)
{
    const struct pace *pace = &overview->speed.pace;
    if (!steps->count || !pace->team.count)
        return LATENESS_WITHOUT_STEPS;
    if (pace->team.count == 1)
        return LATENESS_OF_ONE_RANK;
    if (pace->has_untimed_devices)
        return LATENESS_WITHOUT_DEVICE_TIMES;
    bool has_steps = false;
    for (size_t i = 0; i < pace->team.count; i++) {
        if (pace->members[i].calls || pace->members[i].partner_count)
            return speed_steps_are_alike(pace) ? LATENESS_KNOWN : LATENESS_OF_UNLIKE_STEPS;
        has_steps |= pace->members[i].steps > 0;
    }
    return has_steps ? LATENESS_WITHOUT_COLLECTIVES : LATENESS_WITHOUT_STEPS;
}

static void take_means(struct lateness *lateness)
{
    double steps = 0;
    for (size_t column = 0; column < lateness->columns.count; column++)
        steps += lateness->weights[column];
    if (steps <= 0 || !lateness->rank_count) {
        lateness->gap = LATENESS_WITHOUT_STEPS;
        return;
    }
    for (size_t i = 0; i < lateness->rank_count; i++)
        for (size_t column = 0; column < lateness->columns.count; column++)
            lateness->ranks[i].mean_ns += lateness->ranks[i].cells[column].sum_ns / steps;
}

void lateness_read(struct lateness *lateness, const struct overview *overview,
                   struct source *source, const struct selection *selection, size_t most_columns)
{
    *lateness = (struct lateness){.columns = step_columns_of(overview, most_columns)};
    lateness->gap = find_gap(overview, &lateness->columns);
    if (lateness->gap != LATENESS_KNOWN)
        return;
    const struct team *team = &overview->speed.pace.team;
    struct pass pass = {lateness, team->count, xcalloc(team->count, sizeof *pass.own_ns)};
    struct pace pace = {.visit_row = take_row, .context = &pass};
    team_init(&pace.team, source, selection);
    lateness->weights = xcalloc(lateness->columns.count, sizeof *lateness->weights);
    lateness->ranks = xcalloc(team->count, sizeof *lateness->ranks);
    for (uint32_t member = 0; member < team->count; member++) {
        team_add(&pace.team, team->ranks[member]);
        if (selection_has_rank(selection, team->ranks[member]->rank))
            lateness->ranks[lateness->rank_count++] = (struct late_rank){
                team->ranks[member]->rank, member,
                .cells = xcalloc(lateness->columns.count, sizeof(struct late_cell))};
    }
    pace_read(&pace);
    pace_free(&pace);
    free(pass.own_ns);
    take_means(lateness);
}

static int by_rank(const void *key, const void *item)
{
    return COMPARE(*(const int64_t *)key, ((const struct late_rank *)item)->rank);
}

const struct late_rank *lateness_of(const struct lateness *lateness, int64_t rank)
{
    if (lateness->gap != LATENESS_KNOWN)
        return NULL;
    return bsearch(&rank, lateness->ranks, lateness->rank_count, sizeof *lateness->ranks, by_rank);
}

void lateness_free(struct lateness *lateness)
{
    for (size_t i = 0; i < lateness->rank_count; i++)
        free(lateness->ranks[i].cells);
    free(lateness->ranks);
    free(lateness->weights);
}
