/* The peers' program names, which this program answers to when it is called through a link. */
#pragma once

struct peer_program {
    const char *name;       /* NULL ends the list */
    const char *command;    /* ours */
    const char *first_word; /* put before the user's own; may be NULL */
};

extern const struct peer_program peer_programs[];

/* By the last part of `path`. NULL for none. */
const struct peer_program *peer_program_find(const char *path);
