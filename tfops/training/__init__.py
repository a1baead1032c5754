"""What every trainer shares: a run's folder, checkpoint, best policy, curve and statistics."""

from tfops.training.checkpoints import Checkpoint as Checkpoint
from tfops.training.checkpoints import Score as Score
from tfops.training.refitting import Refitter as Refitter
from tfops.training.runs import Budget as Budget
from tfops.training.runs import Run as Run
from tfops.training.runs import read_checkpoint as read_checkpoint
from tfops.training.runs import read_curve as read_curve
from tfops.training.stopping import Stopping as Stopping
from tfops.training.validation import Validator as Validator
