"""Many trials of one design, on the decision step that allocates live."""
