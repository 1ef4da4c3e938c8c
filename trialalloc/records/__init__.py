"""From the file in which a trial was recorded to one table of participants."""
