"""When each row and each value became known: cut-offs, and the evidence for them."""
