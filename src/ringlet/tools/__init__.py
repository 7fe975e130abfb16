"""What the commands do: opening, running, checking, explaining and timing models. Nothing here prints."""
