/* Saves and restores streams. The calls themselves are in ringlet.h. */
#ifndef RINGLET_CORE_SAVING_H
#define RINGLET_CORE_SAVING_H

#include "context.h"

/* Of a saved stream in which no input is more than a hop ahead. */
size_t most_saved_bytes(const ringlet_entry *entry);

#endif
