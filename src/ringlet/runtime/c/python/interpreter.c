#include "interpreter.h"

interpreter python;

void find_interpreter(void *(*find)(const char *name), object *objects) {
#define FIND(result, name, parameters) python.name = (result(*) parameters)find(#name);
    PYTHON_FUNCTIONS(FIND)
    object **fields[] = {&python.none,  &python.dict, &python.ndarray, &python.empty, &python.dtype_attribute,
                         &python.refuse};
    for (size_t number = 0; number < sizeof fields / sizeof *fields; number++)
        *fields[number] = python.PyTuple_GetItem(objects, (ptrdiff_t)number);
    python.Py_IncRef(objects);
}
