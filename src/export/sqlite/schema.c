#include "export/sqlite/schema.h"

/* Names that are no keywords, so that no query has to quote one. */
#define OWNER "process INTEGER, rank INTEGER, "
#define THREAD OWNER "thread INTEGER, step INTEGER, "
#define INTERVAL "begin_ns INTEGER, end_ns INTEGER, duration_ns INTEGER, "
#define POOL "device TEXT, pool TEXT, "
#define SITE POOL "stack INTEGER, place TEXT, phase TEXT, purpose TEXT, "

const struct sql_definition sql_schema[SQL_TABLE_COUNT] = {
    [SQL_RUN] = {"run", "schema_version INTEGER, steptrace_version TEXT, name TEXT, "
                        "imported_from TEXT, attempt INTEGER, attempts INTEGER, "
                        "start_unix_ns INTEGER, duration_ns INTEGER, ended INTEGER, "
                        "exit_code INTEGER, exit_signal INTEGER, redacted INTEGER, selection TEXT"},
    [SQL_PROCESSES] = {"processes",
                       "process INTEGER PRIMARY KEY, rank INTEGER, role TEXT, worker INTEGER, "
                       "host TEXT, pid INTEGER, program TEXT, command TEXT, job TEXT, device TEXT, "
                       "framework TEXT, level TEXT, " INTERVAL "ended INTEGER, exit_code INTEGER, "
                       "exit_signal INTEGER, exception TEXT, lost_events INTEGER, "
                       "detail_removed_to_step INTEGER, summed_to_step INTEGER"},
    [SQL_RANKS] = {"ranks", OWNER "host TEXT, pid INTEGER, device TEXT, step_source TEXT, "
                                  "steps INTEGER, first_step INTEGER, last_step INTEGER, "
                                  "median_step_ns INTEGER, mean_step_ns INTEGER"},
    [SQL_THREADS] = {"threads", OWNER "thread INTEGER, name TEXT"},
    [SQL_STEPS] = {"steps",
                   OWNER "step INTEGER, first_step INTEGER, count INTEGER, " INTERVAL
                         "finished INTEGER, warm_up INTEGER, detailed INTEGER, lossy INTEGER, "
                         "loader_ns INTEGER, forward_ns INTEGER, backward_ns INTEGER, "
                         "optimizer_ns INTEGER, compile_ns INTEGER, other_ns INTEGER, "
                         "work_ns INTEGER, loader_wait_ns INTEGER, gc_ns INTEGER, io_ns INTEGER, "
                         "collective_wait_ns INTEGER, device_wait_ns INTEGER, cpu_wait_ns INTEGER, "
                         "on_cpu_ns INTEGER, throttled_ns INTEGER"},
    [SQL_SPANS] = {"spans", "span INTEGER PRIMARY KEY, parent INTEGER, " THREAD
                            "kind TEXT, name TEXT, phase TEXT, shapes TEXT, " INTERVAL
                            "self_ns INTEGER, ended INTEGER, link INTEGER, stack INTEGER"},
    [SQL_MARKS] = {"marks", THREAD "time_ns INTEGER, name TEXT"},
    [SQL_OPERATORS] = {"operators", "rank INTEGER, side TEXT, kind TEXT, name TEXT, count INTEGER, "
                                    "total_ns INTEGER, self_ns INTEGER"},
    [SQL_COLLECTIVES] = {"collectives",
                         THREAD "operation TEXT, group_name TEXT, members TEXT, sequence INTEGER, "
                                "peer INTEGER, tag INTEGER, bytes INTEGER, device TEXT, "
                                "issued_ns INTEGER, " INTERVAL
                                "finished INTEGER, failed INTEGER, stack INTEGER"},
    [SQL_DEVICE_TASKS] = {"device_tasks",
                          OWNER "step INTEGER, device TEXT, stream INTEGER, kind TEXT, name TEXT, "
                                "type TEXT, core TEXT, " INTERVAL "bytes INTEGER, link INTEGER"},
    [SQL_MEMORY_POOLS] = {"memory_pools",
                          OWNER POOL "peak_bytes INTEGER, peak_step INTEGER, live_bytes INTEGER, "
                                     "live_blocks INTEGER, live_step INTEGER, "
                                     "reserved_bytes INTEGER"},
    [SQL_MEMORY_STEPS] = {"memory_steps",
                          OWNER "step INTEGER, " POOL "allocated_bytes INTEGER, "
                                "peak_bytes INTEGER, live_bytes INTEGER, live_blocks INTEGER, "
                                "reserved_bytes INTEGER"},
    [SQL_MEMORY_SITES] = {"memory_sites",
                          OWNER SITE "peak_bytes INTEGER, live_bytes INTEGER, live_blocks INTEGER"},
    [SQL_MEMORY_SITE_CHANGES] = {"memory_site_changes",
                                 OWNER "step INTEGER, " SITE
                                       "allocated_bytes INTEGER, allocated_blocks INTEGER, "
                                       "peak_bytes INTEGER, live_bytes INTEGER, "
                                       "live_blocks INTEGER"},
    [SQL_MEMORY_BLOCKS] = {"memory_blocks",
                           THREAD POOL "address INTEGER, bytes INTEGER, " INTERVAL
                                       "end_step INTEGER, operator TEXT, stack INTEGER"},
    [SQL_STACKS] = {"stacks", "stack INTEGER PRIMARY KEY, caller INTEGER, function TEXT, "
                              "file TEXT, line INTEGER, native INTEGER, place TEXT"},
    [SQL_COUNTERS] = {"counters",
                      OWNER "step INTEGER, time_ns INTEGER, name TEXT, unit TEXT, value INTEGER"},
    [SQL_HOST_COUNTERS] = {"host_counters",
                           OWNER "host TEXT, " INTERVAL "name TEXT, device TEXT, unit TEXT, "
                                 "value INTEGER, growth INTEGER"},
    [SQL_SAMPLES] = {"samples", THREAD "time_ns INTEGER, kind TEXT, state TEXT, weight_ns INTEGER, "
                                       "stack INTEGER"},
    [SQL_BLOCKING_CALLS] = {"blocking_calls", THREAD "name TEXT, file TEXT, " INTERVAL
                                                     "bytes INTEGER, stack INTEGER"},
    [SQL_FINDINGS] = {"findings",
                      "finding TEXT, kind TEXT, state TEXT, cause TEXT, message TEXT, "
                      "evidence TEXT, advice TEXT, place TEXT, step INTEGER, last_step INTEGER, "
                      "slowdown REAL, lost_ns INTEGER, bytes_per_step REAL, "
                      "requested_bytes INTEGER"},
    [SQL_FINDING_RANKS] = {"finding_ranks", "finding TEXT, rank INTEGER"},
    [SQL_NOTES] = {"notes", "note TEXT"},
};
