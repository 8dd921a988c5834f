"""The elementwise functions. They have no ops of their own, as the core has those."""
