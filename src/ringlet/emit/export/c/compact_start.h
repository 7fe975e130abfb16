/* The streaming core does little of a step's work, so it is built for size. compact_end.h follows it. */
#if defined(__clang__)
#pragma clang attribute push(__attribute__((minsize)), apply_to = function)
#elif defined(__GNUC__)
#pragma GCC push_options
#pragma GCC optimize("Os", "fp-contract=off", "no-strict-aliasing")
#endif
