/* The launcher preloads it, and the probe says when it is missing. */
#pragma once

#define OSRT_LIBRARY_NAME "libsteptrace-osrt.so"
