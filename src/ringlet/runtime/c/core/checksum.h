/* The checksum of program files and saved streams. */
#ifndef RINGLET_CORE_CHECKSUM_H
#define RINGLET_CORE_CHECKSUM_H

#include "basics.h"

uint32_t checksum(const void *bytes, size_t size);

#endif
