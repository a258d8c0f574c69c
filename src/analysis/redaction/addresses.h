/* Knows a network address by its look. */
#pragma once

#include "base/text.h"

/* The size of the URL, mail address, domain name, IP or MAC address that starts `text`, or 0. */
size_t address_size(struct text text);
