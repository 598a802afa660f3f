"""The list of sheets, read and checked."""
