/* `export --format prometheus`: the live metrics, with the figures and findings of `report`. */
#pragma once

#include "export/exporter.h"

extern const struct exporter metrics_exporter;
