#include "import/importer.h"
#include "import/snapshot/snapshot.h"

const struct importer *const importers[] = {
    &snapshot_importer,
    NULL,
};
