"""Code generators. Only a device knows its hardware."""
