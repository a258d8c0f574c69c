/* The dumps of msLeaks and msMemScope, as CSV or SQLite, and their result directories. */
#pragma once

#include "import/importer.h"

extern const struct importer msleaks_importer;
