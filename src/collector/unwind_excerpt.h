/*
 * libdw holds all of a file's .eh_frame in memory, which is 21 MB for libtorch_cpu.so. So it is
 * shown a made-up file with the entry of one function.
 */
#pragma once

#include "base/buffer.h"
#include "collector/elf_file.h"

/* Fills an empty `image`. False if the file's index has no entry at or before the address. */
bool unwind_excerpt(const struct elf_file *file, uint64_t address, struct buffer *image);
