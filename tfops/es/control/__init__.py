"""ES on an environment: a small policy whose statistics follow what it sees."""
