/* Runs a program from a vector to a selection of it, and prints the selection. */
#include "host.h"

int main(int count, char **words) {
    host self;
    open_host(&self, words[1], RINGLET_PLAIN, 1);
    CHECK(count == 2 + self.tensors[0].shape[0] && self.signature->arguments[1].varying_axis == 0);
    for (int index = 2; index < count; index++)
        *element(&self.tensors[0], (size_t)index - 2) = strtof(words[index], NULL);
    MUST(ringlet_execute(self.context, self.arguments, &error));
    for (size_t index = 0; index < count_of(&self.tensors[1]); index++)
        printf("%g ", *element(&self.tensors[1], index));
    close_host(&self);
    return 0;
}
