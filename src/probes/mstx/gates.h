/*
 * The frameworks report their pools only if LD_PRELOAD names a file that ends in
 * libascend_kernel_hook.so. That name also turns torch_npu's marks off from 26.1 on, and moves
 * MindSpore to another allocator. But each of these looks at the variable once, when first used.
 * So the name is there only from torch_npu's import, after its marks have looked, until its pool
 * has.
 */
#pragma once

/* Needs the GIL. */
void mstx_gates_await_frameworks(void);
/* A pool has reported a block. */
void mstx_gate_was_passed(void);
