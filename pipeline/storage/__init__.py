"""Where a run is kept: on a disk or in an S3 bucket."""
