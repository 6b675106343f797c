"""One reader per library, all giving the same form."""
