#include "base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

struct cobble_path cobble_path(const char *format, ...) {
    struct cobble_path path;
    va_list args;
    va_start(args, format);
    vsnprintf(path.text, sizeof path.text, format, args);
    va_end(args);
    return path;
}

void cobble_file_close(struct cobble_file *file) {
    if (cobble_file_is_open(file)) close(file->fd);
    free(file->path);
    *file = (struct cobble_file){0};
}

int cobble_file_size(const struct cobble_file *file, uint64_t *size, struct cobble_error *err) {
    struct stat status;
    if (fstat(file->fd, &status)) return cobble_fail_errno(err, "cannot stat \"%s\"", file->path);
    *size = (uint64_t)status.st_size;
    return COBBLE_OK;
}

int cobble_file_read_all(const struct cobble_file *file, size_t limit, struct cobble_buffer *bytes,
                         struct cobble_error *err) {
    uint64_t size;
    int rc = cobble_file_size(file, &size, err);
    if (rc) return rc;
    if (size > limit)
        return cobble_fail(err, COBBLE_CORRUPT, "\"%s\" at offset %zu: the file is too long",
                           file->path, limit);
    uint8_t *room = cobble_buffer_extend(bytes, size);
    return room ? file->fs->read(file, 0, room, size, err) : cobble_fail_memory(err);
}

int cobble_file_write_all(struct cobble_file *file, const struct cobble_buffer *bytes,
                          struct cobble_error *err) {
    if (bytes->failed) return cobble_fail_memory(err);
    int rc = file->fs->append(file, cobble_buffer_slice(bytes), err);
    return rc ? rc : file->fs->sync(file, err);
}

int cobble_file_write_behind(struct cobble_file *file, uint64_t end, size_t size,
                             struct cobble_error *err) {
    /* Waiting takes delivery of write errors, which a later fsync() would then not report. */
    off_t start = (off_t)(end - size);
    if ((start && sync_file_range(file->fd, 0, start, SYNC_FILE_RANGE_WAIT_BEFORE)) ||
        sync_file_range(file->fd, start, (off_t)size, SYNC_FILE_RANGE_WRITE))
        return errno == ENOSYS ? COBBLE_OK
                               : cobble_fail_errno(err, "cannot write \"%s\"", file->path);
    if (start) posix_fadvise(file->fd, 0, start, POSIX_FADV_DONTNEED);
    return COBBLE_OK;
}

void cobble_file_expect_scan(const struct cobble_file *file, bool scan) {
    posix_fadvise(file->fd, 0, 0, scan ? POSIX_FADV_SEQUENTIAL : POSIX_FADV_RANDOM);
}

int cobble_file_check_name(const struct cobble_file *file, struct cobble_error *err) {
    struct stat held, named = {0};
    if (fstat(file->fd, &held) || (stat(file->path, &named) && errno != ENOENT))
        return cobble_fail_errno(err, "cannot stat \"%s\"", file->path);
    if (held.st_ino == named.st_ino && held.st_dev == named.st_dev) return COBBLE_OK;
    return cobble_fail(err, COBBLE_IO, "\"%s\" was removed while in use", file->path);
}

bool cobble_file_was_replaced(const struct cobble_file *file) {
    struct cobble_error ignored;
    return cobble_file_check_name(file, &ignored) != COBBLE_OK;
}

int cobble_file_try_lock(struct cobble_file *file, struct cobble_error *err) {
    if (flock(file->fd, LOCK_EX | LOCK_NB) == 0) return COBBLE_OK;
    if (errno == EWOULDBLOCK)
        return cobble_fail(err, COBBLE_CONFLICT, "\"%s\" is locked", file->path);
    return cobble_fail_errno(err, "cannot lock \"%s\"", file->path);
}

/* A mark is a read lock on the byte at that offset. */
bool cobble_file_mark(const struct cobble_file *file, uint64_t mark) {
    struct flock byte = {.l_type = F_RDLCK, .l_start = (off_t)mark, .l_len = 1};
    return fcntl(file->fd, F_OFD_SETLK,
                 mark < COBBLE_NO_MARK ? &byte : &(struct flock){.l_type = F_UNLCK}) == 0;
}

int cobble_file_has_mark_below(const struct cobble_file *file, uint64_t limit, bool *has,
                               struct cobble_error *err) {
    struct flock range = {.l_type = F_WRLCK, .l_len = (off_t)cobble_min(limit, COBBLE_NO_MARK)};
    *has = false;
    if (!limit) return COBBLE_OK;
    if (fcntl(file->fd, F_OFD_GETLK, &range) == 0)
        *has = range.l_type != F_UNLCK;
    else if (errno != EINVAL) /* Where there are no such locks, nobody has made a mark. */
        return cobble_fail_errno(err, "cannot read the locks on \"%s\"", file->path);
    return COBBLE_OK;
}

int cobble_path_lock(struct cobble_fs *fs, const char *path, struct cobble_file *lock,
                     struct cobble_error *err) {
    int rc = fs->open(fs, path, COBBLE_OPEN_READ, lock, err);
    if (rc || TEMP_FAILURE_RETRY(flock(lock->fd, LOCK_EX)) == 0) return rc;
    return cobble_fail_errno(err, "cannot lock \"%s\"", path);
}

int cobble_path_read(struct cobble_fs *fs, const char *path, struct cobble_buffer *bytes,
                     struct cobble_error *err) {
    struct cobble_file file = {0};
    int rc = fs->open(fs, path, COBBLE_OPEN_READ, &file, err);
    if (!rc) rc = cobble_file_read_all(&file, COBBLE_GIB, bytes, err);
    cobble_file_close(&file);
    return rc;
}

int cobble_path_replace(struct cobble_fs *fs, const char *directory, const char *name,
                        const struct cobble_buffer *bytes, struct cobble_error *err) {
    struct cobble_path next = cobble_path("%s/%s.tmp", directory, name);
    struct cobble_file file = {0};
    int rc = fs->open(fs, next.text, COBBLE_OPEN_CREATE, &file, err);
    if (!rc) rc = cobble_file_write_all(&file, bytes, err);
    cobble_file_close(&file);

    if (rc) {
        struct cobble_error ignored;
        fs->remove(fs, next.text, &ignored);
    } else if (fs->rename(fs, next.text, cobble_path("%s/%s", directory, name).text, err) ||
               cobble_directory_sync(fs, directory, err)) {
        err->code = COBBLE_IN_DOUBT;
        rc = cobble_wrap(err, "the change may or may not have been made");
    }
    return rc;
}

int cobble_path_find(const char *path, enum cobble_entry *found, struct cobble_error *err) {
    struct stat status;
    *found = COBBLE_NO_ENTRY;
    if (stat(path, &status) == 0)
        *found = S_ISDIR(status.st_mode) ? COBBLE_DIRECTORY_ENTRY : COBBLE_FILE_ENTRY;
    else if (errno != ENOENT && errno != ENOTDIR)
        return cobble_fail_errno(err, "cannot look for \"%s\"", path);
    return COBBLE_OK;
}

bool cobble_path_exists(const char *path) {
    return access(path, F_OK) == 0;
}

bool cobble_path_is_pipe(const char *path) {
    struct stat status;
    if (strcmp(path, "-") == 0 ? fstat(STDIN_FILENO, &status) : stat(path, &status)) return false;
    return !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode);
}

bool cobble_path_is_directory(const char *path) {
    enum cobble_entry found;
    struct cobble_error ignored;
    return !cobble_path_find(path, &found, &ignored) && found == COBBLE_DIRECTORY_ENTRY;
}

int cobble_directory_make(struct cobble_fs *fs, const char *path, struct cobble_error *err) {
    enum cobble_entry found;
    if (cobble_path_find(path, &found, err)) return cobble_failure(err);
    if (found == COBBLE_DIRECTORY_ENTRY) {
        /* Its maker may have died before the sync. A parent that refuses one, as a read-only or
         * private one may, is not where we made it. */
        struct cobble_error ignored;
        cobble_directory_sync(fs, cobble_path("%s/..", path).text, &ignored);
        return COBBLE_OK;
    }
    if (found) return cobble_fail(err, COBBLE_INVALID, "\"%s\" is a file, not a directory", path);

    char *copy = strdup(path);
    if (!copy) return cobble_fail_memory(err);
    const char *parent = dirname(copy);
    int rc = strcmp(parent, path) != 0 ? cobble_directory_make(fs, parent, err) : COBBLE_OK;
    if (!rc) rc = fs->make_directory(fs, path, err);
    if (!rc) rc = cobble_directory_sync(fs, parent, err);
    free(copy);
    return rc;
}

int cobble_directory_claim(struct cobble_fs *fs, const char *path, struct cobble_file *lock,
                           struct cobble_error *err) {
    int rc = cobble_directory_make(fs, path, err);
    if (!rc) rc = fs->open(fs, path, COBBLE_OPEN_READ, lock, err);
    return rc ? rc : cobble_file_try_lock(lock, err);
}

int cobble_directory_sync(struct cobble_fs *fs, const char *path, struct cobble_error *err) {
    struct cobble_file directory = {0};
    int rc = fs->open(fs, path, COBBLE_OPEN_READ, &directory, err);
    if (!rc) rc = fs->sync(&directory, err);
    cobble_file_close(&directory);
    return rc;
}

int cobble_directory_list(const char *path,
                          int (*visit)(void *context, const char *name, struct cobble_error *err),
                          void *context, struct cobble_error *err) {
    DIR *directory = opendir(path);
    if (!directory) return cobble_fail_errno(err, "cannot list \"%s\"", path);

    int rc = COBBLE_OK;
    while (!rc) {
        errno = 0;
        const struct dirent *entry = readdir(directory);
        if (!entry) {
            if (errno) rc = cobble_fail_errno(err, "cannot list \"%s\"", path);
            break;
        }
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            rc = visit(context, entry->d_name, err);
    }
    closedir(directory);
    return rc;
}

static int refuse_stranger(void *unfinished_marker, const char *name, struct cobble_error *err) {
    if (strcmp(name, unfinished_marker) == 0 || strcmp(name, "lost+found") == 0) return COBBLE_OK;
    return cobble_fail(err, COBBLE_INVALID, "it holds \"%s\"", name);
}

int cobble_directory_require_unused(const char *path, const char *marker,
                                    struct cobble_error *err) {
    struct cobble_path unfinished = cobble_path("%s.tmp", marker);
    int rc = cobble_directory_list(path, refuse_stranger, unfinished.text, err);
    if (rc != COBBLE_INVALID) return rc;
    return cobble_wrap(err, "\"%s\" has no %s, and is not a new or empty directory", path, marker);
}
