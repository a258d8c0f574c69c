/* Holds CUPTI's one slot while level `kernel` is on, and gives it back afterwards. */
#pragma once

/* Call once the process is known to use CUDA. Later calls do nothing. */
void cupti_session_offer(void);
