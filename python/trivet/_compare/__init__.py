"""`trivet-compare`: races Trivet against other engines, on equal terms."""
