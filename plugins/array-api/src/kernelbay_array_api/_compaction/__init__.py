"""Results whose length depends on the data: `nonzero`, masks and `repeat`."""
