/* Times the Python functions that the user chose, and a default list, as their modules load. */
#pragma once

/* Both need the GIL. */
void python_chosen_functions_start(void);
void python_default_functions_start(void);
