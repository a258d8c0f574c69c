#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/progress_bar.h"
#include "support/check.h"

static void work(void)
{
    progress_bar_begin("Outer", 4);
    progress_bar_begin("Inner", 1);
    poll(NULL, 0, 510);
    progress_bar_advance(1);
    progress_bar_offer("Offered", 0.1);
    progress_bar_end();
    progress_bar_advance(2);
    progress_bar_end();
}

/* What `work` writes to `theirs`, up to a last "!". */
static const char *shown_on(int ours, int theirs)
{
    static char shown[512];
    int outer = dup(STDERR_FILENO);
    dup2(theirs, STDERR_FILENO);
    progress_bar_allow(true);
    work();
    dup2(outer, STDERR_FILENO);
    assert_int_equal(write(theirs, "!", 1), 1);
    size_t size = 0;
    while (size < sizeof shown - 1 && read(ours, &shown[size], 1) == 1 && shown[size] != '!')
        size++;
    shown[size] = '\0';
    close(outer);
    close(ours);
    close(theirs);
    return shown;
}

static void a_terminal_shows_the_outermost_work_and_is_left_clean(void **state)
{
    (void)state;
    int ours = posix_openpt(O_RDWR | O_NOCTTY);
    assert_int_equal(unlockpt(ours), 0);
    assert_string_equal(shown_on(ours, open(ptsname(ours), O_RDWR | O_NOCTTY)),
                        "\rOuter [###############               ]  50%"
                        "\r                                           \r");
}

static void a_pipe_gets_nothing(void **state)
{
    (void)state;
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    assert_string_equal(shown_on(ends[0], ends[1]), "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_terminal_shows_the_outermost_work_and_is_left_clean),
        cmocka_unit_test(a_pipe_gets_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
