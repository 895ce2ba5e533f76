"""Text in and out, over the token ids that the runtime works with."""
