#include "import/ascend/ascend.h"
#include "import/importer.h"
#include "import/kineto/kineto.h"
#include "import/snapshot/snapshot.h"

const struct importer *const importers[] = {
    &snapshot_importer, &torch_npu_importer, &msprof_importer, &kineto_importer, NULL,
};
