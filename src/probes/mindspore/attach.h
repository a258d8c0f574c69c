/* Notices MindSpore once it has loaded, and starts its probe. */
#pragma once

/* Needs the GIL. */
void mindspore_await(void);
