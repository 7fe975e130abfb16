"""The four generations of OAAX's C interface."""

from ringlet.errors import RingletError

_GETTERS = ("runtime_name", "runtime_version", "runtime_error_message")
_STAGES = (*_GETTERS, "runtime_initialization", "runtime_model_loading", "runtime_destruction")

# The newest comes first, and the first symbol of each is one that no other generation has.
SYMBOLS = {
    "v2": (
        *("runtime_enqueue_input", "runtime_retrieve_output", "runtime_init", "runtime_load_models", "runtime_cleanup"),
        *("runtime_get_error", "runtime_get_version", "runtime_get_name", "runtime_get_info"),
    ),
    "v1": ("send_input", "receive_output", "runtime_initialization_with_args", *_STAGES),
    "sync": ("runtime_inference_execution", "runtime_inference_cleanup", *_STAGES),
    "original": (
        *("runtime_core_exec", "runtime_core_free", "runtime_core_runtime_init", "runtime_core_model_read"),
        *("runtime_core_finalize", *_GETTERS),
    ),
}


def chosen(generation: str | None) -> list[str]:
    """None stands for all."""
    if generation is not None and generation not in SYMBOLS:
        raise RingletError(f"OAAX has no generation {generation!r}; choose from {', '.join(SYMBOLS)}")
    return [generation] if generation else list(SYMBOLS)
