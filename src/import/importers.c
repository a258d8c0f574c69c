#include "import/importer.h"

const struct importer *const importers[] = {
    NULL,
};
