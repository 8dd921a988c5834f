"""`kb.accelerate`, which puts faster functions in the place of other libraries'."""
