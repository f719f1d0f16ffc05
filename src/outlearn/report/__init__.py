"""Statistics, plots and the HTML report."""
