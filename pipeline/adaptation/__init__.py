"""What `adapt` learns from: samples of a catalogue's sheets, and today's vectors on the same pixels."""
