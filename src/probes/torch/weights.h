/* Tells the collector which blocks hold parameters. Each object is looked at once or twice. */
#pragma once

#include "probes/python/api.h"

void torch_find_model_weights(PyObject *module);
void torch_find_optimizer_weights(PyObject *optimizer);
