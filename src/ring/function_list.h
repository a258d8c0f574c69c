/* The Python functions that the user chose, in the variables and in the list file. */
#pragma once

#include "base/error.h"

/* For the launcher: checks every entry, and makes the list file's variable absolute. */
int function_list_check(struct error *err);
