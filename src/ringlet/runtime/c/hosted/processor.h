/* Which targets this processor can run. The numbers are those of the program file format. */
#ifndef RINGLET_HOSTED_PROCESSOR_H
#define RINGLET_HOSTED_PROCESSOR_H

#include <stdbool.h>
#include <stdint.h>

const char *target_name(uint32_t target);
bool can_run(uint32_t target);

#endif
