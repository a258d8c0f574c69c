#include "recorder/handles.h"

#include <stdatomic.h>
#include <string.h>

#define MAX_TABLES 64

/* A fork touches only the tables that were used, as each costs it page faults. */
static struct handle_storage *_Atomic used_tables[MAX_TABLES];

static void forget_parent(void)
{
    for (size_t i = 0; i < MAX_TABLES && used_tables[i]; i++) {
        struct handle_storage *storage = atomic_exchange(&used_tables[i], NULL);
        memset(storage, 0, sizeof *storage);
        storage->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    }
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_parent);
}

static void list_as_used(struct handle_storage *storage)
{
    for (size_t i = 0; i < MAX_TABLES && !storage->is_listed; i++) {
        struct handle_storage *found = NULL;
        if (atomic_compare_exchange_strong(&used_tables[i], &found, storage) || found == storage)
            storage->is_listed = true;
    }
}

static size_t home_of(uintptr_t handle)
{
    return (size_t)(handle * 0x9e3779b97f4a7c15ULL >> 40) % HANDLE_SLOTS;
}

/* The handle's slot, or the empty one where it belongs. */
static struct handle_slot *slot_of(struct handle_storage *storage, uintptr_t handle)
{
    size_t at = home_of(handle);
    while (storage->slots[at].handle && storage->slots[at].handle != handle)
        at = (at + 1) % HANDLE_SLOTS;
    return &storage->slots[at];
}

static void change_count(struct handle_storage *storage, int by)
{
    uint32_t count = atomic_load_explicit(&storage->count, memory_order_relaxed);
    atomic_store_explicit(&storage->count, count + by, memory_order_relaxed);
}

/* Later slots move up, so that no search ends early at the hole. */
static void empty_slot(struct handle_storage *storage, size_t hole)
{
    storage->free_places[storage->free_count++] = storage->slots[hole].place;
    change_count(storage, -1);
    for (size_t at = (hole + 1) % HANDLE_SLOTS; storage->slots[at].handle;
         at = (at + 1) % HANDLE_SLOTS) {
        size_t home = home_of(storage->slots[at].handle);
        if ((at - home) % HANDLE_SLOTS >= (at - hole) % HANDLE_SLOTS) {
            storage->slots[hole] = storage->slots[at];
            hole = at;
        }
    }
    storage->slots[hole].handle = 0;
}

bool handles_put(const struct handle_table *table, uintptr_t handle, const void *value)
{
    struct handle_storage *storage = table->storage;
    list_as_used(storage);
    pthread_mutex_lock(&storage->lock);
    struct handle_slot *slot = slot_of(storage, handle);
    if (!slot->handle && handle && storage->count < MAX_HANDLES) {
        slot->handle = handle;
        slot->place = storage->free_count ? storage->free_places[--storage->free_count]
                                          : storage->ever_used++;
        change_count(storage, 1);
    }
    bool stored = slot->handle != 0;
    if (stored)
        memcpy(table->values + slot->place * table->value_size, value, table->value_size);
    pthread_mutex_unlock(&storage->lock);
    return stored;
}

static bool look_up(const struct handle_table *table, uintptr_t handle, void *value, bool removes)
{
    struct handle_storage *storage = table->storage;
    if (!storage->count)
        return false;
    pthread_mutex_lock(&storage->lock);
    struct handle_slot *slot = slot_of(storage, handle);
    bool found = slot->handle != 0;
    if (found)
        memcpy(value, table->values + slot->place * table->value_size, table->value_size);
    if (found && removes)
        empty_slot(storage, (size_t)(slot - storage->slots));
    pthread_mutex_unlock(&storage->lock);
    return found;
}

bool handles_get(const struct handle_table *table, uintptr_t handle, void *value)
{
    return look_up(table, handle, value, false);
}

bool handles_take(const struct handle_table *table, uintptr_t handle, void *value)
{
    return look_up(table, handle, value, true);
}
