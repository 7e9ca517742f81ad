"""Where the sums are computed. An engine changes the place, never the mathematics."""
