/* The Python functions that the user chose, in the variables and in the list file. */
#pragma once

#include "base/error.h"
#include "model/process.h"

#define MAX_CHOSEN_FUNCTIONS 200

struct function_list {
    /* As in process_facts, each not found so far, and named module:Class.method. */
    char lines[CHOSEN_FUNCTIONS_SIZE];
    size_t count;
};

/* Whether either variable is set. */
bool function_list_is_given(void);
/* Whether it is of the form of an entry. */
bool function_list_takes(struct text entry);
/* On failure the list has every good entry that fits, and the error is the first. */
int function_list_read(struct function_list *list, struct error *err);
/* For the launcher: checks every entry, and makes the list file's variable absolute. */
int function_list_check(struct error *err);
