"""From chunk results to dated buildings with lasting ids."""
