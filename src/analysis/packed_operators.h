/* A piece's sums as bytes. They hold addresses, so only a fork of their maker can read them. */
#pragma once

#include "analysis/operator_pass.h"

struct piece_seams {
    bool has_begun, has_sequel; /* it met the steps' ends at which it was to begin and to stop */
    uint64_t begin, end;        /* the fingerprints there; `begin` is 0 for a rank's first */
};

void operators_pack(const struct operator_pass *pass, struct piece_seams seams, struct buffer *out);

/* The pieces of one rank so far. */
struct piece_chain {
    const struct table *names; /* of earlier ranks */
    struct table new_names;
    struct piece_seams last;
    bool has_steps;
};

/* Whether adding this piece next gives just what reading on would. */
bool piece_chain_add(struct piece_chain *chain, struct text packed);
void operators_add_packed(struct operator_pass *pass, struct text packed);
