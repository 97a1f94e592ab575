"""Training: tasks and metrics, the loop, and run folders."""

from gtricks.train.folder import RunFolder
from gtricks.train.learner import Learner, Step
from gtricks.train.progress import Observer, Progress
from gtricks.train.runs import run

__all__ = ["Learner", "Observer", "Progress", "RunFolder", "Step", "run"]
