"""The bounds that came before and beside the paper's, with every constant. docs/bounds.md states each one."""
