"""The CPU: register tiles, layouts that suit them, packed weights and threads."""
