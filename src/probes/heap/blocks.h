/*
 * The addresses of the sampled blocks, without a lock. Only a block's owner adds or removes it,
 * so two threads never race for one address.
 */
#pragma once

#include <stdbool.h>

bool blocks_start(void);
/* False if there is no room. */
bool blocks_add(const void *block);
/* Whether it was there. For nearly every block, that takes one load. */
bool blocks_remove(const void *block);
