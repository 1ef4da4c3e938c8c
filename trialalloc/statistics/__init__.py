"""Test statistics and summaries. Knows nothing of trials or policies."""
