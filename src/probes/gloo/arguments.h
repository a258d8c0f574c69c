/* Reads the tensors and options that a call is given, at places that were found on known ones. */
#pragma once

#include "recorder/foreign_call.h"

enum rooted_options { BROADCAST_OPTIONS, REDUCE_OPTIONS, GATHER_OPTIONS, SCATTER_OPTIONS, NO_ROOT };

/* Needs the GIL. */
void gloo_arguments_examine(void);
/* Says in the report what was not found. */
void gloo_arguments_note(void);

/* Each takes a C++ reference, and gives -1 if the answer is unknown. */
int64_t gloo_tensor_bytes(word tensor);
int64_t gloo_list_bytes(word tensors);
int64_t gloo_lists_bytes(word lists);
int gloo_root(enum rooted_options kind, word options);
