"""Results shown to people: in a terminal, as a page and as plots."""
