"""`Ragged`, `Coo` and `Csr`: their invariants, and ways in and out of them."""
