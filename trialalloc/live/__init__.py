"""A running trial: allocating, recording outcomes, explaining and verifying."""
