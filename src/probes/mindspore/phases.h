/* Steps and phases of a MindSpore job, from the Python functions that every job goes through. */
#pragma once

#include "probes/python/api.h"

/* Takes the globals of the package. */
void mindspore_phases_start(PyObject *package);
