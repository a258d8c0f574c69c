/* Holdings as people ask about them: by source line, and by what the memory is for. */
#pragma once

#include "analysis/memory.h"

#define NO_PYTHON_STACK "(no Python stack)"

enum use { USE_WEIGHTS, USE_GRADIENTS, USE_OPTIMIZER_STATE, USE_ACTIVATIONS, USE_OTHER, USE_COUNT };

struct holder {
    struct text where;
    int64_t bytes, blocks, since_step;
    uint32_t stack; /* of its largest site */
    int64_t stack_bytes;
};

struct holders {
    struct holder *lines; /* largest first */
    size_t count;
    int64_t bytes_by_use[USE_COUNT];
    struct table names;
};

void holders_make(struct holders *holders, const struct ledger *ledger,
                  const struct holdings *holdings);
/* Splits a line such as `trainer.train()` by where in the library it allocated. May give none. */
void holders_within(struct holders *holders, const struct ledger *ledger,
                    const struct holdings *holdings, struct text line);
/* For a driver pool: `where` is the module that asked. */
void holders_by_module(struct holders *holders, const struct ledger *ledger,
                       const struct holdings *holdings);
void holders_free(struct holders *holders);
/* What the blocks of a site are for, if they last. */
enum use site_use(const struct stacks *stacks, struct site_id id);
/* "optimizer_state" */
const char *use_name(enum use use);
