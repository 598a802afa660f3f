"""Synthetic map series with exact labels, for training, tests, benchmarks and the demo.

`town` decides what stands where and when, `style` how an edition is printed and scanned, and
`series` puts the two together. Lengths are pixels of a 500 dpi scan.
"""
