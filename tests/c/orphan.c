/* Opens and runs a program in a thread that outlives the main thread. */
#define _GNU_SOURCE
#include <pthread.h>
#include <unistd.h>

#include "host.h"

static pthread_t main_thread;

/* A thread can be joined a moment before the kernel closes its view of the descriptors. */
static void await_main_thread(void) {
    CHECK(!pthread_join(main_thread, NULL));
    for (int tries = 0; tries < 1000 && !access("/proc/self/fd/1", F_OK); tries++) usleep(1000);
}

static void *run_program(void *path) {
    await_main_thread();
    host self;
    open_host(&self, path, RINGLET_STREAMING, 4);
    MUST(ringlet_push(self.context, self.arguments, &error));
    close_host(&self);
    puts("ran");
    exit(0);
}

int main(int count, char **words) {
    CHECK(count == 2);
    main_thread = pthread_self();
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, run_program, words[1]));
    pthread_exit(NULL);
}
