"""What every trainer shares: a run's folder, checkpoint, best policy, curve and statistics."""

from tfops.training.checkpoints import Checkpoint, Score, read_checkpoint
from tfops.training.reservoir import Reservoir
from tfops.training.runs import Budget, Run, read_curve

__all__ = ["Budget", "Checkpoint", "Reservoir", "Run", "Score", "read_checkpoint", "read_curve"]
