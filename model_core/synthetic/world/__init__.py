"""Single scenes in the conventions of any country and scale, for teaching the reader.

Lengths are pixels of a topographic sheet at 500 dpi, as in the rest of the generator.
"""
