"""Many trainings that answer one question: which tricks help, which settings are best, how do runs differ."""

from gtricks.study.ablation import ablate
from gtricks.study.comparison import compare
from gtricks.study.study import StudyObserver
from gtricks.study.tuning import tune

__all__ = ["StudyObserver", "ablate", "compare", "tune"]
