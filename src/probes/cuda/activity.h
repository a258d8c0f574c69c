/* Turns CUPTI's activity records into ours. For the poller alone. */
#pragma once

/* Records what CUPTI has handed back, and counts what it dropped. */
void activity_collect(void);
