// Calls two exports from C++. Writes the result of `second`, and then a saved stream of `first`.
#include <cstdio>
#include <cstring>
#include <memory>

#include "first.h"
#include "second.h"

#define CHECK(condition) \
    if (!(condition)) return std::fprintf(stderr, "line %d: %s\n", __LINE__, #condition), 1

int main() {
    second_memory memory;
    const float x[SECOND_X_SIZE] = {1, 2, 3, 4};
    float y[SECOND_Y_SIZE];
    CHECK(second_run(&memory, x, y) == 0);
    CHECK(second_run(&memory, nullptr, y) == SECOND_BAD_ARGUMENT && std::strstr(second_error(&memory), "'x'"));
    std::fwrite(y, sizeof y, 1, stdout);

    auto stream = std::make_unique<first_stream>();
    const float hop[FIRST_HOP] = {0.5f, -1}, gain = 2, ones[FIRST_H_SIZE] = {1, 1, 1};
    float result[FIRST_Y_SIZE], h[FIRST_H_SIZE];
    CHECK(first_reset(stream.get()) == 0 && first_set_state_h(stream.get(), ones) == 0);
    CHECK(first_get_state_h(stream.get(), h) == 0 && !std::memcmp(h, ones, sizeof h));
    CHECK(first_reset(stream.get()) == 0);
    CHECK(first_step(stream.get(), hop, nullptr, result) == FIRST_BAD_ORDER);
    size_t room = 0;
    CHECK(first_push(stream.get(), hop, FIRST_HOP, &gain, result, &room) == FIRST_BAD_ARGUMENT && room == 1);
    CHECK(first_step(stream.get(), hop, &gain, result) == 1);

    auto copy = std::make_unique<first_stream>(*stream);
    CHECK(first_step(copy.get(), hop, &gain, result) == FIRST_BAD_ORDER && std::strstr(first_error(copy.get()), "moved"));
    unsigned char saved[FIRST_SAVED_BYTES];
    size_t size = sizeof saved;
    CHECK(first_save(stream.get(), saved, &size) == 0);
    CHECK(first_restore(stream.get(), saved, size - 1) == FIRST_BAD_ARGUMENT);
    std::fwrite(saved, size, 1, stdout);
    return 0;
}
