/* The least that a cold batch can cost: one io_submit() of direct reads, and XXH3 of each value.
 *
 * The file holds bare values end to end, so there is no index, key or cache. A read is the aligned
 * span of one value: a sector or two for 100 B, where a real store reads a whole block. */
#include "base/checksum.h"
#include "bench/contenders/contenders.h"
#include "bench/harness/must.h"
#include "bench/harness/random.h"

#include <errno.h>
#include <fcntl.h>
#include <libaio.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define PAGE_BYTES (4 * COBBLE_KIB)
#define HUGE_PAGE_BYTES (2 * COBBLE_MIB)
#define PIECE_BYTES (8 * COBBLE_MIB)

struct disk_floor {
    struct contender contender;
    int fd;
    io_context_t context;
    size_t alignment;
    void *mapping;
    size_t mapping_size;
    uint8_t *buffers;   /* One for each key of a batch, */
    size_t stride;      /* this far apart. */
    uint64_t checksums; /* Kept so that computing them cannot be optimised away. */
};

static void write_values(const struct dataset *data, const char *path) {
    FILE *file = fopen(path, "we");
    if (!file) err(EXIT_FAILURE, "could not create %s", path);
    for (uint32_t number = 0; number < data->count; number++) {
        struct cobble_slice value = dataset_value(data, number);
        if (!fwrite(value.data, value.size, 1, file)) err(EXIT_FAILURE, "could not write %s", path);
    }
    if (fclose(file)) err(EXIT_FAILURE, "could not write %s", path);
}

static size_t direct_alignment(int fd) {
#ifdef STATX_DIOALIGN
    struct statx info;
    if (statx(fd, "", AT_EMPTY_PATH, STATX_DIOALIGN, &info) == 0 &&
        (info.stx_mask & STATX_DIOALIGN) && info.stx_dio_offset_align)
        return info.stx_dio_offset_align;
#endif
    (void)fd;
    return PAGE_BYTES;
}

/* In huge pages where the kernel grants them. A read into scattered small pages reaches the device
 * in as many pieces, which on a virtual disk can take several times as long. */
static void map_buffers(struct disk_floor *self) {
    self->mapping_size = MAX_BATCH * self->stride + 2 * HUGE_PAGE_BYTES;
    self->mapping =
        mmap(NULL, self->mapping_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (self->mapping == MAP_FAILED) err(EXIT_FAILURE, "could not map read buffers");
    madvise(self->mapping, self->mapping_size, MADV_HUGEPAGE);

    uintptr_t start = (uintptr_t)self->mapping;
    self->buffers = (uint8_t *)self->mapping + (cobble_round_up(start, HUGE_PAGE_BYTES) - start);
}

static void checksum_as_they_arrive(struct disk_floor *self, size_t pending) {
    while (pending) {
        struct io_event events[MAX_BATCH];
        int count = io_getevents(self->context, 1, (long)pending, events, NULL);
        if (count == -EINTR) continue;
        if (count < 0) errx(EXIT_FAILURE, "disk floor: io_getevents: %s", strerror(-count));
        for (int i = 0; i < count; i++) {
            int result = (int)events[i].res;
            if (result < 0) errx(EXIT_FAILURE, "disk floor: read: %s", strerror(-result));
            self->checksums ^= cobble_checksum(*(const struct cobble_slice *)events[i].data, 0);
        }
        pending -= (size_t)count;
    }
}

static void read_batch(struct contender *contender, const struct batch *batch,
                       struct cobble_slice *values) {
    struct disk_floor *self = COBBLE_CONTAINER_OF(contender, struct disk_floor, contender);
    size_t value_size = contender->data->value_size;
    struct iocb reads[MAX_BATCH];
    struct iocb *submitted[MAX_BATCH];

    for (size_t i = 0; i < batch->count; i++) {
        uint64_t offset = batch->numbers[i] * value_size;
        size_t skipped = offset & (self->alignment - 1);
        size_t span = cobble_round_up(skipped + value_size, self->alignment);
        uint8_t *buffer = self->buffers + i * self->stride;
        values[i] = (struct cobble_slice){buffer + skipped, value_size};
        io_prep_pread(&reads[i], self->fd, buffer, span, (long long)(offset - skipped));
        reads[i].data = &values[i];
        submitted[i] = &reads[i];
    }
    int count = io_submit(self->context, (long)batch->count, submitted);
    if (count != (int)batch->count)
        errx(EXIT_FAILURE, "disk floor: io_submit: %s", strerror(count < 0 ? -count : EAGAIN));
    checksum_as_they_arrive(self, batch->count);
}

static void close_contender(struct contender *contender) {
    struct disk_floor *self = COBBLE_CONTAINER_OF(contender, struct disk_floor, contender);
    io_destroy(self->context);
    close(self->fd);
    munmap(self->mapping, self->mapping_size);
    free(self);
}

struct contender *open_disk_floor(const struct dataset *data) {
    struct disk_floor *self = must_allocate(sizeof *self);
    self->contender = (struct contender){"disk floor", data, 0, read_batch, close_contender};

    char path[256];
    snprintf(path, sizeof path, "%s/values", data->directory);
    if (access(path, F_OK)) write_values(data, path);
    self->fd = open(path, O_RDONLY | O_DIRECT | O_CLOEXEC | O_NOATIME);
    if (self->fd < 0) err(EXIT_FAILURE, "could not open %s for direct reads", path);
    int result = io_setup(MAX_BATCH, &self->context);
    if (result) errx(EXIT_FAILURE, "disk floor: io_setup: %s", strerror(-result));

    self->alignment = direct_alignment(self->fd);
    self->stride = cobble_round_up(data->value_size + self->alignment,
                                   cobble_max(self->alignment, PAGE_BYTES));
    map_buffers(self);
    return &self->contender;
}

void *disk_floor_piece(void) {
    uint64_t *words = aligned_alloc(HUGE_PAGE_BYTES, PIECE_BYTES), random = 0;
    if (!words) errx(EXIT_FAILURE, "out of memory");
    madvise(words, PIECE_BYTES, MADV_HUGEPAGE);
    /* Not zeros, which a virtual disk may skip. */
    for (size_t i = 0; i < PIECE_BYTES / sizeof *words; i++) words[i] = next_random(&random);
    return words;
}

void disk_floor_write(const struct dataset *data, const void *piece) {
    size_t size = cobble_round_up(dataset_bytes(data), PAGE_BYTES);
    char path[256];
    snprintf(path, sizeof path, "%s/written", data->directory);
    int fd = open(path, O_WRONLY | O_CREAT | O_DIRECT | O_CLOEXEC, 0600);
    if (fd < 0) err(EXIT_FAILURE, "could not open %s for direct writes", path);
    for (size_t done = 0; done < size;) {
        ssize_t written = write(fd, piece, cobble_min(PIECE_BYTES, size - done));
        if (written <= 0) err(EXIT_FAILURE, "could not write %s", path);
        done += (size_t)written;
    }
    if (fsync(fd) || close(fd)) err(EXIT_FAILURE, "could not sync %s", path);
}
