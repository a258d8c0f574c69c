#include "cli/live/screen.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <termios.h>
#include <unistd.h>

#include "base/files.h"
#include "cli/command.h"
#include "cli/terminal.h"

/* The other screen, with no cursor and no wrapping. */
#define ENTER "\033[?1049h\033[?25l\033[?7l"
#define LEAVE "\033[?7h\033[?25h\033[?1049l"
#define HOME "\033[H"
#define CLEAR_LINE "\033[2K"
#define CLEAR_REST "\033[J"

static struct {
    pthread_mutex_t lock;
    struct termios before;
    bool is_open, has_keys;
    int signals, redraws;
} screen = {PTHREAD_MUTEX_INITIALIZER};

static void put(const char *codes)
{
    files_write_all(STDOUT_FILENO, codes, strlen(codes));
}

/* In the background, the terminal is the shell's. */
static void enter(void)
{
    pid_t foreground = tcgetpgrp(STDOUT_FILENO);
    if (screen.is_open || (foreground > 0 && foreground != getpgrp()))
        return;
    screen.has_keys = tcgetattr(STDIN_FILENO, &screen.before) == 0;
    struct termios keys = screen.before;
    keys.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    keys.c_cc[VMIN] = 1;
    if (screen.has_keys)
        tcsetattr(STDIN_FILENO, TCSANOW, &keys);
    put(ENTER);
    screen.is_open = true;
}

static void leave(void)
{
    if (screen.is_open)
        put(LEAVE);
    if (screen.has_keys)
        tcsetattr(STDIN_FILENO, TCSANOW, &screen.before);
    screen.is_open = screen.has_keys = false;
}

static void act_as_usual(int number)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    leave();
    pthread_sigmask(SIG_UNBLOCK, &only, NULL);
    raise(number);
    pthread_sigmask(SIG_BLOCK, &only, NULL);
}

static void take_input(const struct pollfd inputs[2])
{
    struct signalfd_siginfo sent;
    char key = 0;
    if (inputs[1].revents && (read(STDIN_FILENO, &key, 1) != 1 || key == 'q' || key == 'Q')) {
        leave();
        _exit(EXIT_DONE);
    }
    if (inputs[0].revents && read(screen.signals, &sent, sizeof sent) == sizeof sent &&
        sent.ssi_signo != SIGWINCH && sent.ssi_signo != SIGCONT)
        act_as_usual((int)sent.ssi_signo);
    enter();
    eventfd_write(screen.redraws, 1);
}

static void *listen_to_user(void *unused)
{
    for (;;) {
        struct pollfd inputs[] = {{screen.signals, POLLIN},
                                  {screen.has_keys ? STDIN_FILENO : -1, POLLIN}};
        poll(inputs, COUNT_OF(inputs), -1);
        pthread_mutex_lock(&screen.lock);
        take_input(inputs);
        pthread_mutex_unlock(&screen.lock);
    }
    return unused;
}

void screen_open(void)
{
    static const int heeded[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGCONT, SIGWINCH};
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < COUNT_OF(heeded); i++)
        sigaddset(&signals, heeded[i]);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    screen.signals = signalfd(-1, &signals, SFD_CLOEXEC);
    screen.redraws = eventfd(0, EFD_CLOEXEC);
    enter();
    atexit(leave);
    pthread_t listener;
    if (screen.signals < 0 || pthread_create(&listener, NULL, listen_to_user, NULL) != 0) {
        leave();
        command_warn("cannot take over the terminal");
        exit(EXIT_FAILED);
    }
}

void screen_draw(struct text lines)
{
    struct buffer frame = {0};
    buffer_add_string(&frame, HOME);
    while (lines.size) {
        struct text line = terminal_next_line(&lines);
        buffer_printf(&frame, CLEAR_LINE "%.*s%s", (int)line.size, line.data,
                      lines.size ? "\r\n" : CLEAR_REST);
    }
    pthread_mutex_lock(&screen.lock);
    if (screen.is_open)
        put(buffer_string(&frame));
    pthread_mutex_unlock(&screen.lock);
    buffer_free(&frame);
}

bool screen_wait(int timeout_ms)
{
    eventfd_t count;
    return poll(&(struct pollfd){screen.redraws, POLLIN}, 1, timeout_ms) > 0 &&
           eventfd_read(screen.redraws, &count) == 0;
}

/* The lock is kept, so that no late key or signal opens it again. */
void screen_close(void)
{
    pthread_mutex_lock(&screen.lock);
    leave();
}
