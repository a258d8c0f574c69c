/* Finds CANN's libraries, and those that use them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct wanted_function {
    const char *name;
    void *slot; /* the address of a pointer to a function */
};

/* The copy that is loaded, else the loader's choice, else CANN's own. NULL if there is none. */
void *cann_library_open(const char *name);
/* Fills the slots. Gives the first name that the library lacks, or NULL. */
const char *cann_library_bind(void *library, const struct wanted_function *functions, size_t count);
/* Names what links to `function` in this process, for a note. `owner` is the file that has it. */
void cann_library_user(const char *function, const char *owner, char *name, size_t capacity);
