/* What the kernel tells about this machine and its processes. */
#ifndef COBBLE_BENCH_MACHINE_H
#define COBBLE_BENCH_MACHINE_H

#include "bench/harness/settings.h"

#include <sys/types.h>

/* Prints the hardware, the kernel and who runs where, as items of a Markdown list. */
void machine_describe(const struct settings *settings);

size_t first_cpu(const cpu_set_t *cpus);

/* Totals since the process started. Each is NaN if this kernel does not keep it. */
double process_disk_bytes(pid_t pid);
double process_read_calls(pid_t pid);
double process_peak_resident_bytes(pid_t pid);

double process_resident_bytes(pid_t pid);
double process_threads(pid_t pid);

/* Of all its threads so far. Ends the run if the process is gone. */
double process_cpu_us(pid_t pid);
double finished_children_cpu_us(void);

/* These include the children that have been waited for. */
double process_written_bytes(pid_t pid);
double family_cpu_us(void);

#endif
