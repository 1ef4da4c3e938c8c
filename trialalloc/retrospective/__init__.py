"""What another policy would have done in a recorded trial."""
