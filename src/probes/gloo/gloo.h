/* gloo under torch.distributed, seen through the C++ functions of ProcessGroupGloo. */
#pragma once

/* While torch is being imported, with the GIL held and Python's functions loaded. */
void gloo_probe_start(void);
