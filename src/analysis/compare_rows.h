/* Pairs what the two sides of one rank did, and adds the rows to a comparison. */
#pragma once

#include "analysis/compare_side.h"

struct rank_pairing {
    struct comparison *comparison;
    struct compared_rank *rank;
    struct side_reading sides[SIDE_COUNT];
    bool in_sequence;
    uint32_t outside_where; /* the line that differs most outside operators */
};

/* Adds the source lines, and the rows too if the rank is compared by stack. */
void compare_stacks(struct rank_pairing *pairing);
/* Follows compare_stacks(). False if the alignment may not be the closest. */
bool compare_sequences(struct rank_pairing *pairing);

/* Sets `change` from the amounts and shapes. */
void row_judge(struct compare_row *row, bool in_a, bool in_b);
void row_list_append(struct row_list *list, const struct compare_row *row);
/* Adds it to an equal row if there is one. */
void row_list_merge(struct row_list *list, const struct compare_row *row);
/* Puts the largest differences first. Nothing may be merged afterwards. */
void row_list_sort(struct row_list *list);
void row_list_free(struct row_list *list);
