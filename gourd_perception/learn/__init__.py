"""The network of the two papers, its training and its export. No other part imports torch."""
