#include "import/importer.h"
#include "import/kineto/kineto.h"
#include "import/snapshot/snapshot.h"

const struct importer *const importers[] = {
    &snapshot_importer,
    &kineto_importer,
    NULL,
};
