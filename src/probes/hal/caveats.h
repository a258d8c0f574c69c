/* Notes on what blurs or distorts the picture of a job on an NPU. */
#pragma once

/* For when the job first uses a device, by when it has made its settings. */
void hal_note_settings(void);
