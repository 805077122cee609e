"""Tables: their schema, reading them, and turning their values into bins."""
