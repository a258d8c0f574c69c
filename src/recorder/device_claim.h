/*
 * One collection per device, among the steptrace processes of all users that share a /dev.
 * A claim keeps no descriptor and leaves no file. It ends with its process, and forks have none.
 */
#pragma once

#include "model/event.h"

/*
 * The index is the job's own, as its *_VISIBLE_DEVICES numbers them. False, with a note that names
 * the holder, if another process has the device. Where nobody can tell, it is true.
 */
bool device_claim(struct device device);
/* Does nothing without a claim. */
void device_release(struct device device);
