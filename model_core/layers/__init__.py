"""One class of feature, with no prompts: by a convolutional network, or with MapSAM2's image mode."""
