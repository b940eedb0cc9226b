/* Lists of keys, from arguments and from files. */
#include "ingest/input/key_list.h"
#include "tests/support/harness.h"

#define BYTES(literal) \
    { literal, sizeof(literal) - 1 }

static const struct {
    const char *argument;
    struct cobble_slice file;
    const char *expected; /* Each key and a semicolon, or words of the error. */
    bool base64;
    enum cobble_code code;
} examples[] = {
    {NULL, BYTES(""), ""},
    {"\xff", {NULL, 0}, "\xff;"},
    {"z", BYTES("a\nb"), "z;a;b;"},
    {NULL, BYTES("\357\273\277a\r\n\r\n\nb\rc\n"), "a;b;c;"},
    {NULL, BYTES(" a \n\"b\n \n"), " a ;\"b; ;"},
    {NULL, BYTES("\37\213\10\0\0\0\0\0\2\3\113\344\112\342\2\0\227\52\127\30\4\0\0\0"), "a;b;"},
    {"/w==", BYTES("YQpi\n"), "\xff;a\nb;", true},
    {"", {NULL, 0}, "key argument 1: the key is empty", false, COBBLE_INVALID},
    {NULL, BYTES("YQ==\n\n?\n"), "keys line 3: the key is not base64", true, COBBLE_INVALID},
    {NULL, BYTES("caf\xe9\n"), "not UTF-8", false, COBBLE_INVALID},
    {NULL, BYTES("a\0\n\0"), "UTF-16", false, COBBLE_INVALID},
};

static struct cobble_buffer keys;

static int read_keys(const struct cobble_key_list_options *options) {
    struct cobble_key_list *list;
    struct cobble_slice key;
    bool ended;
    int rc = cobble_key_list_open(options, &list, &test_error);
    while (!rc && !(rc = cobble_key_list_next(list, &key, &ended, &test_error)) && !ended) {
        cobble_buffer_append(&keys, key);
        cobble_buffer_append(&keys, cobble_text(";"));
    }
    cobble_key_list_close(list);
    return rc;
}

START_TEST(lists_give_their_keys) {
    test_write_file("keys", examples[_i].file);
    int rc = read_keys(&(struct cobble_key_list_options){
        .keys = &examples[_i].argument,
        .key_count = examples[_i].argument != NULL,
        .path = examples[_i].file.data ? "keys" : NULL,
        .base64 = examples[_i].base64,
    });
    if (examples[_i].code) {
        assert_fails(rc, examples[_i].code, examples[_i].expected);
    } else {
        assert_ok(rc);
        cobble_buffer_append_le(&keys, 0, 1);
        ck_assert_str_eq((char *)keys.data, examples[_i].expected);
    }
}
END_TEST

START_TEST(keys_have_a_limit) {
    static char lines[2 * COBBLE_MAX_KEY_SIZE + 2];
    memset(lines, 'k', sizeof lines);
    lines[COBBLE_MAX_KEY_SIZE] = '\n';
    test_write_file("keys", (struct cobble_slice){lines, sizeof lines});
    assert_fails(read_keys(&(struct cobble_key_list_options){.path = "keys"}), COBBLE_LIMIT,
                 "line 2: the key has 16385 bytes, over the limit of 16 KiB");
}
END_TEST

START_TEST(an_absent_file_is_named) {
    assert_fails(read_keys(&(struct cobble_key_list_options){.path = "absent"}), COBBLE_NOT_FOUND,
                 "absent");
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, lists_give_their_keys, 0, COBBLE_COUNT_OF(examples));
    tcase_add_test(tests, keys_have_a_limit);
    tcase_add_test(tests, an_absent_file_is_named);
}
