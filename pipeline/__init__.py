"""The geography: from a catalogue of scans to tables of dated buildings, as plain functions."""
