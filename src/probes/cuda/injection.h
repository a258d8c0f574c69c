/* Has the CUDA driver tell us that it starts, in runs that ask for level `kernel`. */
#pragma once

#include <stdbool.h>

/* True, with a note, if the driver loads another tool in our place. */
bool injection_is_foreign(void);
