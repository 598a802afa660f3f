"""MapSAM2's image mode: one class of feature, with no prompts, on tiles that are seen as a video."""
