/* Against a real server, which checks signatures: a MinIO of our own, on loopback and over TLS. */
#include "tests/meta/objects/fixtures.h"

#include <curl/curl.h>
#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define ID "tester"
#define SECRET "a/secret+with:marks%20"
#define SKIPPED 77

static pid_t minio;
static unsigned port;
static char certificate[PATH_MAX];

/* Before main(), which would leave its scratch directory behind. */
__attribute__((constructor)) static void need_minio(void) {
    if (system("command -v minio >/dev/null") == 0) return;
    const char *ci = getenv("CI");
    bool may_skip = !ci || strcmp(ci, "true") != 0;
    fprintf(stderr, "%s: minio is not on PATH\n", may_skip ? "SKIPPED" : "CI may not skip this");
    exit(may_skip ? SKIPPED : EXIT_FAILURE);
}

/* For what the object store never does. The reply lands in `reply`. */
static bool administer(const char *method, const char *path, const char *service, const char *form,
                       char reply[8192]) {
    struct cobble_path url = cobble_path("https://127.0.0.1:%u/%s", port, path);
    struct cobble_path scope = cobble_path("aws:amz:us-east-1:%s", service);
    FILE *body = fmemopen(reply, 8192, "w");
    CURL *curl = curl_easy_init();
    curl_easy_setopt(curl, CURLOPT_URL, url.text);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_CAINFO, certificate);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, method);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, form);
    curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, scope.text);
    curl_easy_setopt(curl, CURLOPT_USERNAME, ID);
    curl_easy_setopt(curl, CURLOPT_PASSWORD, SECRET);
    curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, body);
    CURLcode result = curl_easy_perform(curl);
    curl_easy_cleanup(curl);
    fclose(body);
    return result == CURLE_OK;
}

/* The socket keeps the port from others while MinIO starts. */
static int reserve_port(void) {
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    ck_assert(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0);
    ck_assert(bind(fd, (struct sockaddr *)&address, size) == 0);
    ck_assert(getsockname(fd, (struct sockaddr *)&address, &size) == 0);
    port = ntohs(address.sin_port);
    return fd;
}

static void start_minio(void) {
    ck_assert(system("mkdir certs && openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test "
                     "-addext 'subjectAltName=IP:127.0.0.1,DNS:*.s3.localhost' "
                     "-keyout certs/private.key -out certs/public.crt 2>/dev/null") == 0);
    ck_assert(realpath("certs/public.crt", certificate));
    int reservation = reserve_port();
    struct cobble_path address = cobble_path("127.0.0.1:%u", port);

    minio = fork();
    if (minio == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        execvpe("minio",
                (char *[]){"minio", "server", "--quiet", "--certs-dir", "certs", "--address",
                           address.text, "data", NULL},
                (char *[]){"HOME=.", "MINIO_ROOT_USER=" ID, "MINIO_ROOT_PASSWORD=" SECRET,
                           "MINIO_UPDATE=off", "MINIO_BROWSER=off", "MINIO_DOMAIN=s3.localhost",
                           NULL});
        _exit(EXIT_FAILURE);
    }
    ck_assert_int_gt(minio, 0);
    char reply[8192];
    for (int tries = 0; !administer("PUT", "bucket", "s3", "", reply); tries++) {
        ck_assert_msg(tries < 2400 && waitpid(minio, NULL, WNOHANG) == 0, "MinIO did not start");
        poll(NULL, 0, 50);
    }
    close(reservation);
}

static void stop_minio(void) {
    kill(minio, SIGKILL);
    waitpid(minio, NULL, 0);
}

static void use_minio(const char *host, const char *id, const char *secret) {
    struct cobble_path endpoint = cobble_path("https://%s:%u", host, port);
    use_s3(endpoint.text, id, secret);
    setenv("AWS_CA_BUNDLE", certificate, true);
}

static struct cobble_objects *open_objects(const char *url) {
    struct cobble_objects *objects;
    assert_ok(cobble_objects_open(&cobble_system_env, url, &objects, &test_error));
    return objects;
}

START_TEST(keeps_the_contract) {
    use_minio("127.0.0.1", ID, SECRET);
    struct cobble_objects *objects = open_objects("s3://bucket");
    check_contract(objects);
    cobble_objects_close(objects);
}
END_TEST

static const char *const prefixes[] = {"plain/deep", "a b",      "a+b",       "100%",
                                       "%2F%41",     "größe/頁", "k=v&w?x#y", "~!$'()*,;:@[]"};

/* MinIO keeps an object as a directory, which shows the name that it understood. */
START_TEST(any_prefix_names_the_same_object_by_path_and_by_host) {
    struct cobble_path url = cobble_path("s3://bucket/%s/", prefixes[_i]);
    struct cobble_path stored = cobble_path("../data/bucket/%s/" NAME, prefixes[_i]);
    use_minio("127.0.0.1", ID, SECRET);
    struct cobble_objects *by_path = open_objects(url.text);
    use_minio("s3.localhost", ID, SECRET);
    setenv("COBBLE_S3_ADDRESSING", "virtual", true);
    struct cobble_objects *by_host = open_objects(url.text);

    assert_ok(put_object(by_path, NAME, 1000));
    ck_assert(cobble_path_exists(stored.text));
    assert_ok(get_object_from(by_host, NAME, 1000, 10, NULL));
    assert_ok(cobble_objects_delete(by_host, NAME, &test_error));
    assert_fails(get_object(by_path, NAME, 1000), COBBLE_NOT_FOUND, "NoSuchKey");
    cobble_objects_close(by_path);
    cobble_objects_close(by_host);
}
END_TEST

static struct cobble_path element(const char *xml, const char *tag) {
    const char *found = strstr(xml, tag);
    ck_assert_ptr_nonnull(found);
    found += strlen(tag);
    return cobble_path("%.*s", (int)strcspn(found, "<"), found);
}

START_TEST(temporary_keys_work_with_their_token_alone) {
    char reply[8192];
    ck_assert(administer("POST", "", "sts", "Action=AssumeRole&Version=2011-06-15", reply));
    struct cobble_path id = element(reply, "<AccessKeyId>");
    struct cobble_path secret = element(reply, "<SecretAccessKey>");
    struct cobble_path token = element(reply, "<SessionToken>");
    use_minio("127.0.0.1", id.text, secret.text);
    struct cobble_objects *without = open_objects("s3://bucket/temporary");
    setenv("AWS_SESSION_TOKEN", token.text, true);
    struct cobble_objects *with = open_objects("s3://bucket/temporary");

    assert_ok(put_object(with, NAME, 1000));
    assert_ok(get_object(with, NAME, 1000));
    assert_fails(get_object(without, NAME, 1000), COBBLE_IO, "Token");
    cobble_objects_close(with);
    cobble_objects_close(without);
}
END_TEST

static const struct {
    const char *url, *variable, *value, *words;
} mistakes[] = {
    {"s3://absent", "AWS_PROFILE", "", "NoSuchBucket"},
    {"s3://bucket", "AWS_SECRET_ACCESS_KEY", "wrong", "SignatureDoesNotMatch"},
    {"s3://bucket", "AWS_ACCESS_KEY_ID", "nobody", "InvalidAccessKeyId"},
    {"s3://bucket", "AWS_CA_BUNDLE", "", "AWS_CA_BUNDLE"},
};

START_TEST(a_mistake_is_named) {
    use_minio("127.0.0.1", ID, SECRET);
    setenv(mistakes[_i].variable, mistakes[_i].value, true);
    struct cobble_objects *objects = open_objects(mistakes[_i].url);
    assert_fails(put_object(objects, NAME, 2 * COBBLE_MIB), COBBLE_IO, mistakes[_i].words);
    assert_fails(get_object(objects, NAME, 1), COBBLE_IO, mistakes[_i].words);
    assert_fails(cobble_objects_delete(objects, NAME, &test_error), COBBLE_IO, mistakes[_i].words);
    cobble_objects_close(objects);
}
END_TEST

static unsigned reads;

/* The first read is for the hash, and the second is what travels. */
static int read_and_damage(const struct cobble_file *file, uint64_t offset, void *to, size_t size,
                           struct cobble_error *err) {
    int rc = cobble_system_fs.read(file, offset, to, size, err);
    if (++reads == 2) *(uint8_t *)to ^= 1;
    return rc;
}

START_TEST(an_upload_damaged_on_the_way_is_sent_again) {
    use_minio("127.0.0.1", ID, SECRET);
    struct cobble_objects *objects = open_objects("s3://bucket/damaged");
    struct cobble_buffer bytes = object_of_size(1000);
    test_write_file("source", cobble_buffer_slice(&bytes));
    struct cobble_fs fs = cobble_system_fs;
    fs.read = read_and_damage;
    struct cobble_file file = {0};
    assert_ok(fs.open(&fs, "source", COBBLE_OPEN_READ, &file, &test_error));

    assert_ok(cobble_objects_put(objects, NAME, &file, &test_error));
    ck_assert_uint_eq(reads, 3);
    assert_ok(get_object(objects, NAME, 1000));
    cobble_file_close(&file);
    cobble_buffer_free(&bytes);
    cobble_objects_close(objects);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_unchecked_fixture(tests, start_minio, stop_minio);
    tcase_add_test(tests, keeps_the_contract);
    tcase_add_loop_test(tests, any_prefix_names_the_same_object_by_path_and_by_host, 0,
                        COBBLE_COUNT_OF(prefixes));
    tcase_add_test(tests, temporary_keys_work_with_their_token_alone);
    tcase_add_loop_test(tests, a_mistake_is_named, 0, COBBLE_COUNT_OF(mistakes));
    tcase_add_test(tests, an_upload_damaged_on_the_way_is_sent_again);
}
