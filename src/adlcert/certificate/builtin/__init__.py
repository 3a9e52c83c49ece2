"""The built-in architectures. They are part of the format, and docs/builtin.md specifies them."""
