"""The shift that puts each sheet into the common frame."""
