/* The conformance checks RT-S and RT-L of OAAX v2. */
#include "v2_host.h"

static void identity(void) {
    unsigned major, minor, patch;
    char *version = strdup(CALL(runtime_get_version)), *name = strdup(CALL(runtime_get_name));
    CHECK(sscanf(version, "%u.%u.%u", &major, &minor, &patch) == 3 && *name);
    CHECK(!CALL(runtime_get_info) && !CALL(runtime_get_error));
    start();
    CHECK(!strcmp(version, CALL(runtime_get_version)) && !strcmp(name, CALL(runtime_get_name)));
    stop(), free(version), free(name);
}

static void check_uninitialised(void) {
    Tensors *request = scaling_request(0);
    CHECK(load(DOUBLING) == 2 && CALL(runtime_enqueue_input, 0, request) == 2 && poll_output(-1) == 2);
    CHECK(CALL(runtime_retrieve_output, NULL, NULL, 0) == 2 && says("not initialised"));
    free_tensors(request);
}

static void before_init(void) { stop(), stop(), check_uninitialised(); }

static void configurations(void) {
    CHECK(!initialise()), stop();
    CHECK(!CALL(runtime_init, (Config){0})), stop();
    const char *key = "n_duplicates", *values[] = {"0", "-1", "two", "2x", "", "99999999999999999999", NULL};
    for (int index = 0; index < COUNT(values); index++)
        CHECK(CALL(runtime_init, (Config){1, &key, &values[index]}) == 5 && says(key) && !CALL(runtime_get_info));
    CHECK(CALL(runtime_init, (Config){1, NULL, NULL}) == 5 && CALL(runtime_init, (Config){-1, &key, values}) == 5);
    start(), round_trip(0, 1), stop();
}

static void second_init(void) {
    start();
    CHECK(initialise() == 3);
    round_trip(1, 5), stop();
}

static void info_and_error(void) {
    start();
    puts(CALL(runtime_get_info));
    CHECK(load(DOUBLING) && *CALL(runtime_get_error));
    stop();
    CHECK(!CALL(runtime_get_info) && !CALL(runtime_get_error));
}

static void cycles(void) {
    start(), round_trip(0, 0), stop();
    long before = memory_in_use();
    for (int cycle = 0; cycle < 50; cycle++) CHECK(!initialise()), stop();
    CHECK(memory_in_use() - before < 5 * MEGABYTE);
}

static bool is_mapped(const char *path) {
    FILE *maps = fopen("/proc/self/maps", "r");
    bool found = false;
    for (char line[4096]; fgets(line, sizeof line, maps);) found |= strstr(line, strrchr(path, '/')) != NULL;
    fclose(maps);
    return found;
}

static void unloading(void) {
    int before = thread_count();
    start(), round_trip(0, 0);
    CHECK(thread_count() > before && is_mapped(arguments[1]) && load(NULL));
    stop(), check_threads_return_to(before);
    dlclose(library), library = NULL;
    CHECK(!is_mapped(arguments[1]));
}

static void exit_without_cleanup(void) {
    CHECK(!initialise() && !load(SLOW));
    for (int id = 0; id < 20; id++) enqueue(0, id);
    alarm(10);
}

static void after_cleanup(void) { start(), stop(), stop(), check_uninitialised(); }

static void bad_models(void) {
    CHECK(!initialise());
    CHECK(load("/no/such/model") == 7 && says("/no/such/model"));
    CHECK(load(arguments[1]) == 6 && says("ringlet oaax convert"));
    ModelConfig cut = {.model_data = (const unsigned char *)"\x89RINGLET\x01", .model_size = 9};
    CHECK(CALL(runtime_load_models, 1, &cut) == 6 && says("cut short"));
    CHECK(load(NULL) == 5 && CALL(runtime_load_models, 0, &cut) == 5 && CALL(runtime_load_models, 1, NULL) == 5);
    stop();
}

static void init_clears_error(void) {
    CHECK(load(DOUBLING) && CALL(runtime_get_error));
    CHECK(load(DOUBLING) && !initialise() && !CALL(runtime_get_error));
    stop();
}

static void null_places(void) {
    start();
    CHECK(CALL(runtime_retrieve_output, NULL, &(Tensors *){NULL}, 0) == 5);
    CHECK(CALL(runtime_retrieve_output, &(int){0}, NULL, 0) == 5);
    stop();
}

static const named_check checks[] = {
    {"RT-S-03,04,05,06,07", identity}, {"RT-S-08,09", before_init},       {"RT-L-01,02", configurations},
    {"RT-L-03", second_init},          {"RT-L-04,05,06", info_and_error}, {"RT-L-07,10", cycles},
    {"RT-L-08,09", unloading},         {"RT-L-11", exit_without_cleanup}, {"RT-L-12,17", after_cleanup},
    {"RT-L-13,14", bad_models},        {"RT-L-15", init_clears_error},    {"RT-L-16", null_places},
};

int main(int count, char **given) { return count != 6 || run_v2_check(checks, COUNT(checks), given); }
