"""Finding an operator by what people type, and telling of it in plain text."""
