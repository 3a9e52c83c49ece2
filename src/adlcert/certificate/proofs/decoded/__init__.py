"""A network whose weights the message spells out. docs/guarantee.md proves its bound."""
