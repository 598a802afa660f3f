"""The Read step: one edition's pixels in; buildings, the kind of ground and the size of its symbols out."""
