"""Published transformers models, named `hf:NAME`. Only `loading` and `checkpoints` import the optional packages."""
