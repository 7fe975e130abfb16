"""The C runtime, and the Python classes that call it. It knows nothing of the compiler."""
