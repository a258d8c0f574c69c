/* The loader, forward, backward and compile phases, from hooks in PyTorch's Python layer. */
#pragma once

#include <stdbool.h>

/* Needs the GIL and a loaded Python API. */
void torch_phases_start(void);
/* Whether this thread is inside torch.compile's compiler, where models run on fake tensors. */
bool torch_is_compiling(void);
/* What torch computes while its modules load is not the job's work, and launchers load it too. */
bool torch_is_loading(void);
