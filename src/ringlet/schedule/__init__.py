"""Orders loop nests, groups them into tasks and lays out their memory, for any device."""
