/* Records a span for each call of a function. Of several names for one function, one is used. */
#pragma once

#include "model/process.h"
#include "probes/python/lookup.h"

struct timed_name {
    struct text name;
    enum activity activity;
    bool is_default; /* it gives way to a name of the user's, which takes on its activity */
    /* Kept by timed.c. */
    struct timed_function *function;
    PyObject *heir;
    struct timed_name *next;
};

/* Keeps `name`, and takes it from the function that had it before. Gives up `found`. */
enum function_state python_time_function(struct timed_name *name, struct found_function found);
