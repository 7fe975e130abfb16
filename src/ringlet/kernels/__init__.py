"""The intermediate representation: tensors defined element by element in index notation."""
