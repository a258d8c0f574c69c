#include "recorder/budget.h"

#include "base/macros.h"

/* The schedule gets half, and the rest is for anomalies. */
#define SCHEDULE_PART 0.5
/* However cheap detail is, it takes disk: the schedule reckons with at least this cost. */
#define LEAST_COST 1.25
#define HIGHEST_COST 4.0
#define COSTS_AVERAGED 8
#define LONGEST_PERIOD (1LL << 40)
/* An early step may cost what the budget earns in so many steps. */
#define ADVANCE_STEPS 1000
#define LAST_EARLY_STEP 100
#define STEPS_AFTER_ANOMALY 2
#define CALM_STEPS 100
/* Savings stop at what so many steps earn, or else at what one anomaly costs. */
#define SAVED_STEPS 10000

static void measure(struct budget *budget, int64_t ns, int64_t cost_ns)
{
    int64_t usual_ns = budget->watch.usual_ns ? budget->watch.usual_ns : ns - cost_ns;
    double cost = MIN((double)cost_ns / (double)MAX(usual_ns, 1), HIGHEST_COST);
    budget->costs_measured++;
    budget->cost += (cost - budget->cost) / (double)MIN(budget->costs_measured, COSTS_AVERAGED);
}

void budget_take_step(struct budget *budget, enum step_use_of_detail use, int64_t ns,
                      int64_t cost_ns)
{
    if (use != NOT_DETAILED)
        measure(budget, ns, cost_ns);
    bool is_anomaly = use == NOT_DETAILED && anomaly_take_step(&budget->watch, ns);
    double usual_ns = (double)budget->watch.usual_ns;
    /* With one step more, so that the next scheduled one is paid for too. */
    double price_ns = (STEPS_AFTER_ANOMALY + 1) * budget->cost * usual_ns;
    budget->credit_ns += budget->share * (double)(ns - cost_ns);
    budget->credit_ns -= use == DETAILED_BY_AUTO ? (double)cost_ns : 0;
    budget->credit_ns =
        MIN(budget->credit_ns, MAX(SAVED_STEPS * budget->share * usual_ns, price_ns));
    budget->anomaly_steps_left -= budget->anomaly_steps_left > 0;
    budget->calm_steps_left -= budget->calm_steps_left > 0;
    if (is_anomaly && budget->share > 0 && !budget->calm_steps_left &&
        budget->credit_ns >= price_ns) {
        budget->anomaly_steps_left = STEPS_AFTER_ANOMALY;
        budget->calm_steps_left = CALM_STEPS;
    }
}

int64_t budget_period(const struct budget *budget)
{
    static const double default_share = 0.005;
    if (budget->share <= 0)
        return 0;
    double share = budget->share * SCHEDULE_PART;
    double least_share = MAX(budget->share, default_share) * SCHEDULE_PART;
    /* Less a little, against rounding. */
    double needed = MAX(budget->cost / share, LEAST_COST / least_share) - 0.001;
    int64_t period = 10;
    while ((double)period < needed && period < LONGEST_PERIOD)
        period *= period < 250 ? 5 : 2;
    return period;
}

bool budget_schedules(const struct budget *budget, int64_t step, int64_t ordinal)
{
    int64_t period = budget_period(budget);
    if (!period)
        return false;
    if (ordinal == 3 || ordinal == 20 || ordinal == LAST_EARLY_STEP)
        return budget->cost <= budget->share * ADVANCE_STEPS;
    return ordinal > LAST_EARLY_STEP && step % period == 0;
}
