"""One class for each loss."""
