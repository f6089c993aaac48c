"""How regions reach each other."""
