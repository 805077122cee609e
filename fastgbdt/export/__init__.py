"""Models in other systems' formats."""
