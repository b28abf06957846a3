"""What the rows say about the truth: intervals, held-out values, calibrated radii and diagnoses."""
