/* Finds out why a job left no trace, by looking at its processes while they run. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct blind_spots {
    char cause[512]; /* the first that was found, as a clause; or empty */
    bool saw_loaded, saw_torch;
};

/* Whether the loader would ignore LD_PRELOAD for this file. */
void blind_spots_check_program(struct blind_spots *spots, const char *path);
/* Whether the command is `steptrace run`, which takes its job for itself. */
void blind_spots_check_command(struct blind_spots *spots, const char *program,
                               const char *first_word);
/* Looks at the process and its descendants. */
void blind_spots_check_tree(struct blind_spots *spots, int64_t pid);
/* Why nothing was traced, as a sentence. */
void blind_spots_explain(const struct blind_spots *spots, char *sentence, size_t capacity);
