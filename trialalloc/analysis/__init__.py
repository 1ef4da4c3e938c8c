"""Tests and estimates that allow for how a trial allocated."""
