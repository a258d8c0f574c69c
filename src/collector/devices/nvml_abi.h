/* What we use of libnvidia-ml. tests/test_device_counters.py checks it against nvml.h. */
#pragma once

#include <stdint.h>

enum {
    ML_NOT_SUPPORTED = 3,
    ML_NO_PERMISSION = 4,
    ML_NO_FUNCTION = 13,
    ML_CLOCK_SM = 1,
    ML_CLOCK_MEMORY = 2,
    ML_SENSOR_GPU = 0,
    ML_PCIE_SENT = 0,
    ML_PCIE_RECEIVED = 1,
    ML_FIELD_NVLINK_SENT = 138,
    ML_FIELD_NVLINK_RECEIVED = 139,
    ML_TYPE_U64 = 3,
    ML_MIG_ON = 1,
    ML_GPM_VERSION = 1,
    ML_GPM_SM_BUSY = 2,
    ML_GPM_OCCUPANCY = 3,
    ML_GPM_TENSOR_BUSY = 5,
    ML_GPM_BANDWIDTH = 10,
    ML_SLOW_POWER_CAP = 0x4,
    ML_SLOW_HARDWARE = 0x8, /* for power or heat */
    ML_SLOW_HEAT = 0x20,
    ML_SLOW_HEAT_HARDWARE = 0x40,
    ML_SLOW_POWER_BRAKE = 0x80,
};

struct ml_memory {
    uint64_t total, free, used;
};

struct ml_utilization {
    uint32_t gpu, memory;
};

struct ml_pci {
    char old_name[16];
    uint32_t domain, bus, device, ids[2];
    char name[32];
};

struct ml_process {
    uint32_t pid;
    uint64_t bytes;
    uint32_t instance_ids[2];
};

struct ml_field {
    uint32_t id, scope;
    int64_t time_us, latency_us;
    int32_t type, result;
    uint64_t value;
};

struct ml_gpm_support {
    uint32_t version, is_supported;
};

struct ml_gpm_metric {
    uint32_t id;
    int32_t result;
    double value;
    const char *texts[3];
};

struct ml_gpm_query {
    uint32_t version, count;
    void *earlier, *later;
    struct ml_gpm_metric metrics[2048]; /* the vendor's array grows with each release */
};
