"""Takes a model and the options of `ringlet.compile` through the stages, up to the entries of a program."""
