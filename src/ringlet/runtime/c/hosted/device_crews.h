/* Lets a group's crew step its members together on the device that holds their states. */
#ifndef RINGLET_HOSTED_DEVICE_CREWS_H
#define RINGLET_HOSTED_DEVICE_CREWS_H

#include "../core/crew.h"
#include "program.h"

/* Both do nothing unless a device runs the group's whole steps. */
bool start_device_crew(ringlet_program *program, crew *self, ringlet_error *error);
void stop_device_crew(ringlet_program *program, crew *self);

#endif
