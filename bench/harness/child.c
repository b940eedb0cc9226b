#include "bench/harness/child.h"

#include "base/bytes.h"
#include "bench/harness/must.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PATIENCE_MS = 30000 };

void run_on(const cpu_set_t *cpus) {
    if (sched_setaffinity(0, sizeof *cpus, cpus)) err(EXIT_FAILURE, "could not choose a CPU");
}

pid_t fork_dependent(void) {
    pid_t parent = getpid();
    fflush(NULL); /* Or both processes would write what is buffered. */
    pid_t pid = fork();
    if (pid < 0) err(EXIT_FAILURE, "could not fork");
    if (pid == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent)) _exit(EXIT_FAILURE);
    return pid;
}

static struct child start(const char *const *argv, const cpu_set_t *cpus, int input, int ending) {
    struct child child = {.program = argv[0], .output = memfd_create("output", MFD_CLOEXEC)};
    if (child.output < 0) err(EXIT_FAILURE, "could not make a file in memory");
    child.pid = fork_dependent();
    if (child.pid) return child;

    prctl(PR_SET_PDEATHSIG, ending);
    if (input >= 0) dup2(input, STDIN_FILENO);
    dup2(child.output, STDOUT_FILENO);
    dup2(child.output, STDERR_FILENO);
    signal(SIGPIPE, SIG_DFL);
    run_on(cpus);
    execvp(argv[0], (char *const *)argv);
    warn("could not run %s", argv[0]);
    _exit(EXIT_FAILURE);
}

struct child child_start(const char *const *argv, const cpu_set_t *cpus) {
    return start(argv, cpus, -1, SIGKILL);
}

struct child child_start_piped(const char *const *argv, const cpu_set_t *cpus, FILE **input) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) || !(*input = fdopen(ends[1], "w")))
        err(EXIT_FAILURE, "could not make a pipe");
    fcntl(ends[1], F_SETPIPE_SZ, (int)COBBLE_MIB); /* So that a child's pause need not be ours. */
    struct child child = start(argv, cpus, ends[0], SIGKILL);
    close(ends[0]);
    return child;
}

struct child child_start_tidy(const char *const *argv, const cpu_set_t *cpus) {
    return start(argv, cpus, -1, SIGTERM);
}

static char *output_so_far(const struct child *child) {
    struct stat info;
    if (fstat(child->output, &info)) err(EXIT_FAILURE, "lost the output of %s", child->program);
    char *text = must_allocate((size_t)info.st_size + 1);
    if (pread(child->output, text, (size_t)info.st_size, 0) < 0)
        err(EXIT_FAILURE, "lost the output of %s", child->program);
    return text;
}

char *child_await_line(const struct child *child, const char *marker) {
    for (int waited_ms = 0;; waited_ms++) {
        bool hopeless = waited_ms > PATIENCE_MS || child_has_ended(child);
        char *text = output_so_far(child);
        char *start = strstr(text, marker);
        char *end = start ? strchr(start, '\n') : NULL;
        if (end) {
            *end = '\0';
            return memmove(text, start, (size_t)(end - start) + 1);
        }
        if (hopeless) errx(EXIT_FAILURE, "%s never said %s\n%s", child->program, marker, text);
        free(text);
        usleep(1000);
    }
}

bool child_has_ended(const struct child *child) {
    siginfo_t info = {0};
    return waitid(P_PID, (id_t)child->pid, &info, WEXITED | WNOHANG | WNOWAIT) || info.si_pid;
}

char *child_finish(const struct child *child) {
    int status = 0;
    if (waitpid(child->pid, &status, 0) < 0) err(EXIT_FAILURE, "lost %s", child->program);
    char *text = output_so_far(child);
    if (WIFSIGNALED(status))
        errx(EXIT_FAILURE, "%s: %s\n%s", child->program, strsignal(WTERMSIG(status)), text);
    if (WEXITSTATUS(status)) errx(EXIT_FAILURE, "%s failed:\n%s", child->program, text);
    close(child->output);
    return text;
}

void child_stop(const struct child *child) {
    kill(child->pid, SIGTERM);
    free(child_finish(child));
}
