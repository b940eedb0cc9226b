#include "bench/harness/machine.h"

#include "base/bytes.h"

#include <err.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

enum { LINE_SIZE = 256 };

/* Finds "name: value" in a file under /proc. Returns the value, which lies in `line`, or NULL. */
static const char *find_field(const char *path, const char *name, char line[LINE_SIZE]) {
    FILE *file = fopen(path, "re");
    if (!file) return NULL;
    const char *colon = NULL;
    while (!colon && fgets(line, LINE_SIZE, file))
        if (strncmp(line, name, strlen(name)) == 0) colon = strchr(line, ':');
    fclose(file);
    if (!colon) return NULL;
    line[strcspn(line, "\n")] = '\0';
    return colon + strspn(colon, ": \t");
}

static double process_number(pid_t pid, const char *file, const char *name) {
    char path[64];
    char line[LINE_SIZE];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, file);
    const char *value = find_field(path, name, line);
    return value ? strtod(value, NULL) : NAN;
}

double process_disk_bytes(pid_t pid) {
    return process_number(pid, "io", "read_bytes");
}

double process_read_calls(pid_t pid) {
    return process_number(pid, "io", "syscr");
}

double process_peak_resident_bytes(pid_t pid) {
    return process_number(pid, "status", "VmHWM") * COBBLE_KIB;
}

double process_resident_bytes(pid_t pid) {
    return process_number(pid, "status", "VmRSS") * COBBLE_KIB;
}

double process_threads(pid_t pid) {
    return process_number(pid, "status", "Threads");
}

/* What is deleted before the kernel has written it out does not count. */
double process_written_bytes(pid_t pid) {
    return process_number(pid, "io", "write_bytes") -
           process_number(pid, "io", "cancelled_write_bytes");
}

static double usage_us(int who) {
    struct rusage usage = {0};
    getrusage(who, &usage);
    return (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1e6 +
           (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec);
}

double process_cpu_us(pid_t pid) {
    clockid_t clock;
    struct timespec used;
    if (clock_getcpuclockid(pid, &clock) || clock_gettime(clock, &used))
        errx(EXIT_FAILURE, "process %d is gone", pid);
    return (double)used.tv_sec * 1e6 + (double)used.tv_nsec / 1e3;
}

double finished_children_cpu_us(void) {
    return usage_us(RUSAGE_CHILDREN);
}

double family_cpu_us(void) {
    return usage_us(RUSAGE_SELF) + usage_us(RUSAGE_CHILDREN);
}

size_t first_cpu(const cpu_set_t *cpus) {
    size_t cpu = 0;
    while (cpu < CPU_SETSIZE && !CPU_ISSET(cpu, cpus)) cpu++;
    return cpu;
}

void machine_describe(const struct settings *settings) {
    char line[LINE_SIZE];
    const char *model = find_field("/proc/cpuinfo", "model name", line);
    double memory = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    struct utsname system = {0};
    uname(&system);

    printf("- Machine: %d CPUs (%s), %.0f GiB of memory, %s %s.\n", CPU_COUNT(&settings->all_cpus),
           model ? model : system.machine, memory / COBBLE_GIB, system.sysname, system.release);
    printf("- Placement: the client is pinned to CPU %zu and every server, with one event loop, to "
           "CPU %zu. Loads run on any.\n",
           first_cpu(&settings->client_cpu), first_cpu(&settings->server_cpu));
}
