"""A training run: its folder, settings, checkpoint, best policy so far and learning curve."""
