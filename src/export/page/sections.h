/* The parts of a page. Each adds members to the object that is open. */
#pragma once

#include "analysis/lateness.h"
#include "export/exporter.h"
#include "export/page/page.h"

#define NO_FINDING SIZE_MAX

struct page_run {
    struct run_part part;
    const struct overview *overview;
};

/* The run's name, how it ended, and its figures over all chosen ranks. */
void page_summary(struct page *page, const struct page_run *run);
void page_findings(struct page *page, const struct findings *findings);
void page_hang_stacks(struct page *page, const struct findings *findings);
/* Of the worst findings, the first that names the rank, or NO_FINDING. */
size_t page_first_finding(const struct findings *findings, int64_t rank, bool only_of_memory);
void page_steps(struct page *page, const struct page_run *run);
/* Reads `lateness`, which the caller frees. */
void page_lateness(struct page *page, const struct page_run *run, struct lateness *lateness);
/* Where the typical step's time goes, as a mean over ranks. */
void page_mean_splits(struct page *page, const struct overview *overview);
/* `first` gets the few ranks that matter most. */
void page_ranks(struct page *page, const struct overview *overview, const struct lateness *lateness,
                struct number_list *first);
void page_operators(struct page *page, const struct page_run *run);
void page_collectives(struct page *page, const struct pace *pace);
/* Draws a few of the chosen ranks, and gives them in `drawn`. */
void page_memory(struct page *page, const struct page_run *run, struct number_list *drawn);
/* Adds to the sources' notes what only this graph needs to say. */
void page_flame(struct page *page, const char *key, const struct export_request *request);

/* Of a list that has room. */
static inline void add_chosen_number(struct number_list *list, int64_t number)
{
    list->ranges[list->count++] = (struct number_range){number, number};
}
