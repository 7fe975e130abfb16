"""What a model must give. Nothing here uses the compiler, so that the two cannot share a mistake."""
