/* What calls.c shares with the ways of getting in front of a function, which differ by version. */
#pragma once

#include "probes/python/calls.h"

#define MAX_OBSERVERS 2

enum { CODE_VARARGS = 4, CODE_VARKEYWORDS = 8, CODE_GENERATORS = 0x20 | 0x80 | 0x200 };

struct call_site {
    PyObject *function;
    const struct call_observer *observers[MAX_OBSERVERS];
    /* Steps aside or back, so that deep recursion takes no more C stack than it would. */
    void (*set_active)(struct call_site *site, bool active);
    /* Of a Python function. */
    PyObject *code;
    ssize_t positional, keyword_only;
    long long flags;
    python_vectorcall entry;            /* the one that ours replaced */
    bool may_run_inline;                /* see call_entry.c */
    PyObject *stand_in, *keyword_names; /* see call_stand_in.c */
};

struct observed_call {
    struct call_site *site;
    uint64_t tokens[MAX_OBSERVERS];
    bool too_deep;
};

/* The key is whatever a hook has at hand: the function, or its code. */
void call_site_file_under(struct call_site *site, const void *key);
struct call_site *call_site_find(const void *key);
/* Of the variables of a frame that has its arguments and has not begun. NULL if unknown. */
PyObject *call_site_first_argument(const struct call_site *site, PyObject *const *variables);

void observed_call_begin(struct observed_call *call, struct call_site *site, PyObject *first);
void observed_call_end(struct observed_call *call, bool returned);

bool call_site_hook_builtin(struct call_site *site);
bool call_site_hook_evaluator(struct call_site *site); /* 3.7 */
bool call_site_hook_stand_in(struct call_site *site);  /* 3.11 */
bool call_site_hook_entry(struct call_site *site);     /* the others */
