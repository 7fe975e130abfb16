"""What is particular to each device, and the interface for plugins."""
