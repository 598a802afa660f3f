"""Arrays in, arrays out: the detector, the SAM2 tracker, their training, and synthetic maps."""
