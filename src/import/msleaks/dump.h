/* What is kept while the dumps of one launch are read. Zeroed, but for `intake`. */
#pragma once

#include "base/map.h"
#include "import/importer.h"
#include "import/msleaks/row.h"

/* What the rows of a tensor pool say of its level, beside their own blocks. */
struct pool_level {
    int64_t device;
    int64_t first_ns, first_bytes, last_ns, last_bytes; /* before the first row; after the last */
    bool is_known;
    int64_t listed_bytes, shadow_bytes;
    struct older_free {
        int64_t time_ns, bytes;
        uint64_t address;
    } * older_frees; /* of blocks whose allocation the dump lacks */
    size_t older_count, older_capacity;
};

struct open_row {
    enum row_kind kind;
    uint32_t thread, name;
    int64_t time_ns, range_id, step;
};

/* A process on one device that it launches work on. Its first lane also takes all else. */
struct lane {
    struct feed *feed;
    struct lane *first, *next; /* of the same process */
    int64_t pid, device, rank; /* `device` is -1 if it launches nothing */
    enum device_kind kind;
    int64_t begin_ns, step_end_ns, step_count, range_count;
    bool range_ids_are_off, has_blocks;
    struct open_row *open;
    size_t open_count, open_capacity;
    struct pool_level *levels;
    size_t level_count, level_capacity;
};

struct dump {
    struct intake *intake;
    struct lane **lanes;
    size_t lane_count, lane_capacity;
    struct map first_lanes; /* pid to index */
    struct map working;     /* the pids and devices that have launches */
    struct table names;
    struct map blocks, block_addresses; /* to their devices; by allocation_id */
    uint64_t last_address, last_bytes;
    struct map launch_places;
    struct launch *launches;
    size_t launch_count, launch_capacity;
    uint64_t link;
};

/* `device` is -1 for the first. */
struct lane *dump_lane(struct dump *dump, const struct row *row, int64_t device);
struct device lane_device(const struct lane *lane, int64_t number);
uint64_t dump_key(int64_t a, int64_t b, uint64_t c, uint64_t d);

void dump_take_block(struct dump *dump, const struct row *row);
void dump_take_access(struct dump *dump, const struct row *row);
void dump_take_failure(struct dump *dump, const struct row *row);
void dump_finish_blocks(struct lane *lane);

void dump_begin_span(struct dump *dump, const struct row *row);
void dump_end_span(struct dump *dump, const struct row *row);
void dump_end_range(struct dump *dump, const struct row *row);
void dump_end_step(struct dump *dump, const struct row *row);
void dump_finish_spans(struct dump *dump, struct lane *lane);

void dump_take_launch(struct dump *dump, const struct row *row);
void dump_take_execution(struct dump *dump, const struct row *row);
void dump_finish_launches(struct dump *dump);

/* Before any file is read, for each. Widens the times, and leaves faults for the reading. */
void dump_scan(struct dump *dump, struct records *records, int64_t *begin_ns, int64_t *end_ns);
int dump_read(struct dump *dump, struct records *records, struct error *err);
int dump_read_python_calls(struct dump *dump, struct records *records, struct error *err);
/* Feeds what is left, and frees it all. */
void dump_finish(struct dump *dump);
