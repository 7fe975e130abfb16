"""The Sparsr device: work on packed bits, through the public host API."""
