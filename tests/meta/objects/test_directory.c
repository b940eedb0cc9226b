/* The object store in a directory. */
#include "tests/meta/objects/fixtures.h"

#include <unistd.h>

#define FOLDER "a b%20/0123456789abcdef0123456789abcdef"
#define PATH "a b%20/" NAME
#define SIZE (2 * COBBLE_MIB + 5)

static struct cobble_objects *open_here(const struct cobble_env *env) {
    char here[PATH_MAX];
    ck_assert(getcwd(here, sizeof here));
    struct cobble_path url = cobble_path("file://%s/a b%%20/", here);
    struct cobble_objects *objects;
    assert_ok(cobble_objects_open(env, url.text, &objects, &test_error));
    return objects;
}

START_TEST(keeps_the_contract) {
    struct cobble_objects *objects = open_here(&cobble_system_env);
    check_contract(objects);
    cobble_objects_close(objects);
}
END_TEST

/* A file system that notes each change as a letter, and fails the one at `fail_at`. */
static char changes[64];
static size_t change_count, fail_at;

static int note(char change, struct cobble_error *err) {
    changes[change_count] = change;
    return change_count++ == fail_at ? cobble_fail(err, COBBLE_IO, "injected") : COBBLE_OK;
}

static int noted_append(struct cobble_file *file, struct cobble_slice bytes,
                        struct cobble_error *err) {
    int rc = note('a', err);
    return rc ? rc : cobble_system_fs.append(file, bytes, err);
}

static int noted_sync(struct cobble_file *file, struct cobble_error *err) {
    return note(cobble_path_is_directory(file->path) ? 'D' : 'S', err);
}

static int noted_rename(struct cobble_fs *fs, const char *from, const char *to,
                        struct cobble_error *err) {
    int rc = note('r', err);
    return rc ? rc : cobble_system_fs.rename(fs, from, to, err);
}

/* The first is of a directory that was there already, and is allowed to fail. */
static const char all_changes[] = "DDDaaaSrD";

START_TEST(a_failed_put_leaves_nothing_or_the_whole) {
    struct cobble_fs fs = cobble_system_fs;
    fs.append = noted_append, fs.sync = noted_sync, fs.rename = noted_rename;
    struct cobble_env env = cobble_system_env;
    env.fs = &fs;
    struct cobble_objects *objects = open_here(&env);

    fail_at = (size_t)_i;
    int rc = put_object(objects, NAME, SIZE);
    ck_assert_int_eq(rc, fail_at < strlen(all_changes) ? COBBLE_IO : COBBLE_OK);
    ck_assert(strncmp(changes, all_changes, fail_at + 1) == 0);
    ck_assert(!cobble_path_exists(PATH ".tmp"));
    if (cobble_path_exists(PATH)) assert_ok(get_object(objects, NAME, SIZE));

    fail_at = SIZE_MAX;
    assert_ok(put_object(objects, NAME, SIZE));
    assert_ok(get_object(objects, NAME, SIZE));
    cobble_objects_close(objects);
}
END_TEST

START_TEST(delete_takes_what_a_dead_writer_left) {
    struct cobble_objects *objects = open_here(&cobble_system_env);
    assert_ok(cobble_directory_make(&cobble_system_fs, FOLDER, &test_error));
    test_write_file(PATH ".tmp", cobble_text("half"));
    assert_fails(get_object(objects, NAME, SIZE), COBBLE_NOT_FOUND, NAME);
    assert_ok(cobble_objects_delete(objects, NAME, &test_error));
    ck_assert(!cobble_path_exists(PATH ".tmp"));
    cobble_objects_close(objects);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, keeps_the_contract);
    tcase_add_loop_test(tests, a_failed_put_leaves_nothing_or_the_whole, 1, sizeof all_changes);
    tcase_add_test(tests, delete_takes_what_a_dead_writer_left);
}
