"""A scan's pixels, as RGB on the run's grid."""
