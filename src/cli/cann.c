#include "cli/cann.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/files.h"

#define TRIAL_SECONDS 10

static bool find_in(const char *folder, const char *name, char found[PATH_MAX])
{
    char *path = xasprintf("%s/%s", folder, name);
    bool exists = realpath(path, found) != NULL;
    free(path);
    if (!exists)
        *found = '\0';
    return exists;
}

static bool try_home(struct cann *cann, const char *home)
{
    char folder[PATH_MAX];
    /* The frameworks go by the name that links resolve to, so that is the one to preload. */
    if (!home || !*home || !find_in(home, "lib64", folder) || !find_in(home, ".", cann->home))
        return false;
    if (!find_in(home, "lib64/" MSPTI_LIBRARY_NAME, cann->mspti) &&
        !find_in(home, "tools/mspti/lib64/" MSPTI_LIBRARY_NAME, cann->mspti))
        error_set(&cann->why_not, "%s has no " MSPTI_LIBRARY_NAME, home);
    return true;
}

static void try_usual_homes(struct cann *cann)
{
    static const char *const homes[] = {"~/Ascend/cann", "~/Ascend/ascend-toolkit/latest",
                                        "/usr/local/Ascend/cann",
                                        "/usr/local/Ascend/ascend-toolkit/latest"};
    bool found =
        try_home(cann, getenv("ASCEND_HOME_PATH")) || try_home(cann, getenv("ASCEND_TOOLKIT_HOME"));
    for (size_t i = 0; !found && i < COUNT_OF(homes); i++) {
        char *home = files_expand_home(homes[i]);
        found = try_home(cann, home);
        free(home);
    }
}

/* A preloaded library whose own libraries are missing keeps every program from starting. */
static void try_preloading(struct cann *cann, const char *program)
{
    int ends[2], status = -1;
    char said[256] = "";
    if (strpbrk(cann->mspti, ": ")) {
        STRING_COPY(said, "its path holds a space or a colon");
    } else if (pipe2(ends, O_CLOEXEC) == 0) {
        void (*outer_handler)(int) = signal(SIGCHLD, SIG_DFL);
        pid_t child = fork();
        if (child == 0) {
            dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO);
            dup2(ends[1], STDERR_FILENO);
            setenv("LD_PRELOAD", cann->mspti, 1);
            alarm(TRIAL_SECONDS);
            execl(program, program, "--version", (char *)NULL);
            _exit(EXIT_FAILURE);
        }
        close(ends[1]);
        if (child > 0 && waitpid(child, &status, 0) == child &&
            fcntl(ends[0], F_SETFL, O_NONBLOCK) == 0 && read(ends[0], said, sizeof said - 1) > 0)
            said[strcspn(said, "\n")] = '\0';
        close(ends[0]);
        signal(SIGCHLD, outer_handler);
    }
    if (status == 0 && !strstr(said, "cannot be preloaded"))
        return;
    const char *cause = strstr(said, "error while loading");
    error_set(&cann->why_not, "%s cannot be preloaded (%s); source CANN's set_env.sh first",
              cann->mspti,
              cause   ? cause
              : *said ? said
                      : "a program fails with it");
    *cann->mspti = '\0';
}

int cann_find(struct cann *cann, const struct installation *installation, struct error *err)
{
    const char *chosen = getenv(VARIABLE_CANN);
    *cann->home = *cann->mspti = *cann->why_not.message = '\0';
    if (chosen && strcmp(chosen, "off") == 0)
        return 0;
    if (chosen && *chosen) {
        char *home = files_expand_home(chosen);
        bool found = try_home(cann, home);
        free(home);
        if (!found)
            return error_set(err, "no CANN in %s: it has no lib64 folder", chosen);
    } else {
        try_usual_homes(cann);
    }
    if (*cann->mspti)
        try_preloading(cann, installation->program);
    return 0;
}
