/* Lets the collector see a rank that waits in init_process_group, before it has any event. */
#pragma once

/* Needs the GIL. */
void torch_rendezvous_start(void);
