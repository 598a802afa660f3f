"""What the review page shows: tiles of the scans and the buildings, a building's evidence, the queue and audits."""
