"""The parts of `trivet.ray`."""
