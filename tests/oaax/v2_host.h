/* For hosts of v2 that are run as HOST LIBRARY DOUBLING TRIPLING SLOW CHECK, with three of `scaling_model`. */
#include "oaax_host.h"

static char **arguments;
#define DOUBLING arguments[2]
#define TRIPLING arguments[3]
#define SLOW arguments[4]
#define PATIENCE 60000

static inline RuntimeStatus initialise(void) {
    return CALL(runtime_init, (Config){2, (const char *[]){"unknown", "n_duplicates"}, (const char *[]){"?", "2"}});
}

static inline RuntimeStatus load(const char *path) {
    return CALL(runtime_load_models, 1, &(ModelConfig){.file_path = path});
}

static inline void start(void) {
    CHECK(!initialise());
    CHECK(!CALL(runtime_load_models, 2, (ModelConfig[]){{.file_path = DOUBLING}, {.file_path = TRIPLING}}));
}

static inline void stop(void) { CHECK(!CALL(runtime_cleanup)); }

static inline void enqueue(int model, int id) { CHECK(!CALL(runtime_enqueue_input, model, scaling_request(id))); }

/* Checks the values of the next reply, and gives its id. */
static inline int retrieve(int *model) {
    Tensors *reply;
    CHECK(!CALL(runtime_retrieve_output, model, &reply, PATIENCE));
    int id = reply->id;
    CHECK(reply->num_tensors == 2 && is_scaled(reply->tensors[0].data, id, 2 + *model));
    free_tensors(reply);
    return id;
}

static inline void round_trip(int model, int id) {
    int answering = -1;
    enqueue(model, id);
    CHECK(retrieve(&answering) == id && answering == model);
}

static inline RuntimeStatus poll_output(int timeout) {
    return CALL(runtime_retrieve_output, &(int){0}, &(Tensors *){NULL}, timeout);
}

static inline bool reports(const char *words) { return strstr(CALL(runtime_get_info), words) != NULL; }

static inline void check_threads_return_to(int count) {
    for (double deadline = now() + 3; thread_count() != count; usleep(1000)) CHECK(now() < deadline);
}

static inline int run_v2_check(const named_check *checks, int count, char **given) {
    arguments = given;
    open_library(arguments[1]);
    return run_named(checks, count, arguments[5]);
}
