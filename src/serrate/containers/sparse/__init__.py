"""`Coo` and `Csr`, and the operators that they have as syntax."""
