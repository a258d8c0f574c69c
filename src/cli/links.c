#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/escape.h"
#include "base/files.h"
#include "cli/command.h"
#include "cli/compat/programs.h"

static bool is_same_file(const char *path, const char *other)
{
    struct stat a, b;
    return stat(path, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

static bool is_program(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

/* Gives whether the directory is on the PATH. */
static bool warn_of_namesakes(const char *directory, const char *name, const char *self)
{
    char *copy = xstrdup(getenv("PATH") ?: ""), *rest = copy, *other = NULL;
    bool is_on_path = false, comes_first = false;
    for (const char *entry; (entry = strsep(&rest, ":"));) {
        char *path = xasprintf("%s/%s", *entry ? entry : ".", name);
        if (is_same_file(*entry ? entry : ".", directory)) {
            is_on_path = true;
            comes_first |= !other;
        } else if (!other && is_program(path) && !is_same_file(path, self)) {
            other = xstrdup(path);
        }
        free(path);
    }
    if (other && comes_first)
        command_warn("%s/%s shadows %s, which comes later on the PATH", directory, name, other);
    else if (other)
        command_warn("%s/%s would shadow %s if it came before it on the PATH", directory, name,
                     other);
    free(other);
    free(copy);
    return is_on_path;
}

static int make_link(const char *directory, const char *name, const char *self, struct error *err)
{
    char *path = xasprintf("%s/%s", directory, name);
    int result = 0;
    if (symlink(self, path) < 0) {
        if (errno != EEXIST)
            result = error_from_errno(err, "cannot make %s", path);
        else if (!is_same_file(path, self))
            result = error_set(err, "%s is something else, and is left as it is", path);
    }
    free(path);
    return result;
}

static bool is_chosen(char **names, const char *name)
{
    bool is_named = !*names;
    for (; *names; names++)
        is_named |= strcmp(*names, name) == 0;
    return is_named;
}

static int make_links(const char *directory, char **names, const char *self)
{
    struct buffer made = {0};
    struct error err;
    int status = EXIT_DONE;
    bool is_on_path = true;
    for (const struct peer_program *program = peer_programs; program->name; program++) {
        if (!is_chosen(names, program->name))
            continue;
        if (make_link(directory, program->name, self, &err) < 0) {
            status = command_fail(&err);
            continue;
        }
        escape_for_terminal(&made, text_of(directory));
        buffer_printf(&made, "/%s runs steptrace %s%s%s\n", program->name, program->command,
                      program->first_word ? " " : "", program->first_word ?: "");
        is_on_path = warn_of_namesakes(directory, program->name, self);
    }
    if (command_print(&made) != EXIT_DONE)
        return EXIT_FAILED;
    if (!is_on_path)
        command_warn("%s is not on the PATH", directory);
    return status;
}

static int links(const struct command *command, char **words)
{
    struct buffer names = {0};
    for (const struct peer_program *program = peer_programs; program->name; program++)
        buffer_printf(&names, "%s,", program->name);
    struct command with_names = *command;
    with_names.choices = buffer_string(&names);
    command_parse(&with_names, words, NULL, NULL);
    buffer_free(&names);
    if (!words[0])
        command_misused(command, "no directory given");
    for (char **name = words + 1; *name; name++)
        if (strchr(*name, '/') || !peer_program_find(*name))
            command_misused(command, "'%s' is none of the peers' programs", *name);
    char *directory = files_expand_home(words[0]), *self = realpath("/proc/self/exe", NULL);
    struct error err;
    int status = EXIT_FAILED;
    if (!self)
        error_from_errno(&err, "cannot find this program through /proc");
    if (!self || files_make_directory(directory, &err) < 0)
        command_fail(&err);
    else
        status = make_links(directory, words + 1, self);
    free(directory);
    free(self);
    return status;
}

const struct command links_command = {
    "links",
    "DIR [NAME...]",
    "Make links to steptrace under other profilers' program names",
    "steptrace links ~/steptrace-bin msprof",
    links,
    .details = "With DIR on the PATH, scripts that call those programs run unchanged. A NAME is "
               "msprof, msleaks, msmemscope, sysTrace_cli, or a converter of 'steptrace systrace'. "
               "Without one, all are made.",
};
