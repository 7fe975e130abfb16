"""The command line: its arguments and its text. A command imports what it needs only when it runs."""
