/* What the WebAssembly module exports to model.mjs. MODEL_ENTRY and MODEL_WEIGHTS come from the text before this. */
#include "exported.h"

#define EXPORT(name) __attribute__((export_name(name)))

EXPORT("roomBytes") size_t web_room_bytes(void) { return (size_t)exported_room_bytes(MODEL_ENTRY); }

EXPORT("message") const char *web_message(void *room) { return exported_message(room); }

EXPORT("run") int web_run(void *room, void *const *data, size_t *const *shapes) {
    return exported_call(room, web_room_bytes(), MODEL_ENTRY, MODEL_WEIGHTS, data, shapes);
}

#if MODEL_STREAMS
EXPORT("savedBytes") size_t web_saved_bytes(void) { return (size_t)exported_saved_bytes(MODEL_ENTRY); }

EXPORT("start") int web_start(void *room) { return exported_start(room, web_room_bytes(), MODEL_ENTRY, MODEL_WEIGHTS); }

EXPORT("step") int web_step(void *room, void *const *data, size_t *const *shapes) {
    return exported_advance_step(room, data, shapes);
}

EXPORT("advance") int web_advance(void *room, void *const *data, size_t *const *shapes, size_t *frames, bool is_flush) {
    return exported_advance(room, data, shapes, frames, is_flush);
}

EXPORT("copyState") int web_copy_state(void *room, int32_t state, void *data, bool is_writing) {
    return exported_copy_state(room, state, data, is_writing);
}

EXPORT("control") void *web_control(void *room, int32_t control) { return exported_control(room, control); }

EXPORT("save") int web_save(void *room, void *bytes, size_t *size) { return exported_write(room, bytes, size); }

EXPORT("restore") int web_restore(void *room, const void *bytes, size_t size) {
    return exported_read(room, bytes, size);
}
#endif
