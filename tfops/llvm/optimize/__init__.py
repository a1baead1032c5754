"""From a corpus to an inlining policy. `tfops optimize` is its command."""
