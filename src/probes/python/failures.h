/* Records the exception or the call that ends a Python process, and its line. */
#pragma once

/* Both need the GIL. */
void python_failures_start(void);
/* Also sees past a job's own excepthook. It watches imports, which plain scripts are spared. */
void python_failures_watch_shutdown(void);
