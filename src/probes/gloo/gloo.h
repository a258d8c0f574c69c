/* gloo under torch.distributed, seen through the C++ functions of ProcessGroupGloo. */
#pragma once

/* Once torch has been imported, with the GIL held. */
void gloo_probe_start(void);
