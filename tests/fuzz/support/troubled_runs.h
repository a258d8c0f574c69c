/* Small made-up runs with what the stored ones lack. */
#pragma once

enum trouble { RUN_HUNG, RUN_CRASHED, RUN_OUT_OF_MEMORY, RUN_AGED, TROUBLE_COUNT };

void troubled_run_write(enum trouble trouble, const char *directory);
