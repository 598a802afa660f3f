"""The Zarr cube of all editions."""
