"""What users have said of single buildings. It is kept apart from the results, and applied to every publication."""
