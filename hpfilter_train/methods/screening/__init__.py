"""Rules that reject readings. Each judges a channel of a series from that column alone."""
