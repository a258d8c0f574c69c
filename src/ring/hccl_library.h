/* The library that stands in front of HCCL and dlsym, and is loaded only where there is CANN. */
#pragma once

#define HCCL_LIBRARY_NAME "libsteptrace-hccl.so"
