"""Steps many runs of a trial at once. `driver.py` is the place to start."""
