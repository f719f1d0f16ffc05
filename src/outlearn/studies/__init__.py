"""The papers' experiments, as lists of independent runs."""
