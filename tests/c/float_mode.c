/* Runs a stream of y = x * w, where w is one third, under each of the caller's rounding modes. */
#include <fenv.h>

#include "host.h"

static volatile float tiny = 2e-38f, third = 1.0f / 3, five = 5;

static float through(host *self, float value, int64_t hops) {
    for (int index = 0; index < 2; index++)
        self->tensors[index] = ringlet_dense(&self->signature->arguments[index], self->tensors[index].data,
                                             hops * hop_of(&self->signature->arguments[index]));
    fill(&self->tensors[0], value);
    MUST(ringlet_push(self->context, self->arguments, &error));
    return *element(&self->tensors[1], 0);
}

int main(int count, char **words) {
    host self;
    CHECK(count == 2);
    open_host(&self, words[1], RINGLET_STREAMING, 100);
    volatile float nearest = five * third;
    const int modes[] = {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
    int differing = 0;
    for (int number = 0; number < 4; number++) {
        CHECK(!fesetround(modes[number]));
        volatile float own = five * third;
        differing += own != nearest;
        for (int64_t hops = 1; hops <= 100; hops += 99) {
            CHECK(through(&self, five, hops) == nearest);
            CHECK(through(&self, tiny, hops) == 0);
            CHECK(five * third == own && tiny * third != 0 && fegetround() == modes[number]);
        }
    }
    CHECK(differing);
    close_host(&self);
    return 0;
}
