#include "probes/annotations/names.h"

#include "recorder/recorder.h"

#define SLOTS 32768
#define NAME_NOT_KEPT "(name not kept)"

static _Alignas(struct kept_name) char room[1 << 20];
static _Atomic uint64_t room_used;
static _Atomic uint32_t kept_count;
static struct kept_name *_Atomic slots[SLOTS];
static struct kept_name not_kept = {NULL, sizeof NAME_NOT_KEPT - 1, false, NAME_NOT_KEPT};

static bool is_library(struct text name)
{
    static const char *const libraries[] = {"communication", "NCCL",     "CCCL",  "cuBLAS",
                                            "cuBLASLt",      "TensorRT", "cuDNN", "cuFile"};
    for (size_t i = 0; i < COUNT_OF(libraries); i++)
        if (text_equal(name, text_of(libraries[i])))
            return true;
    return false;
}

static struct kept_name *copy(struct text name)
{
    size_t size = (sizeof(struct kept_name) + name.size + 7) / 8 * 8;
    uint64_t at = atomic_fetch_add(&room_used, size);
    if (at + size > sizeof room || kept_count++ >= SLOTS / 2)
        return NULL;
    struct kept_name *kept = (struct kept_name *)(room + at);
    kept->size = (uint32_t)name.size;
    kept->is_library = is_library(name);
    memcpy(kept->text, name.data, name.size);
    return kept;
}

struct kept_name *names_keep(struct text name)
{
    struct kept_name *own = NULL;
    for (size_t at = text_hash(name) % SLOTS;; at = (at + 1) % SLOTS) {
        struct kept_name *found = slots[at];
        if (!found && !own && !(own = copy(name)))
            break;
        if (!found && atomic_compare_exchange_strong(&slots[at], &found, own))
            return own;
        if (text_equal((struct text){found->text, found->size}, name))
            return found;
    }
    static _Atomic bool noted;
    if (!atomic_exchange(&noted, true))
        recorder_note("The job has registered too many different names for its marks: further ones "
                      "show as " NAME_NOT_KEPT ".");
    return &not_kept;
}

struct kept_name *names_find(const void *handle)
{
    bool is_ours = (uintptr_t)handle - (uintptr_t)room < sizeof room || handle == &not_kept;
    return is_ours ? (struct kept_name *)handle : NULL;
}

struct text names_text_of(const char *string)
{
    return string ? (struct text){string, strnlen(string, RECORD_MAX_NAME)} : text_of("");
}
