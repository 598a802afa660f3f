"""The published GeoParquet tables, and questions to them."""
