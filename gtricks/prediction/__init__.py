"""Predictions from a run folder, for new molecules, graphs or nodes."""

from gtricks.prediction.blocks import Block
from gtricks.prediction.ensemble import Ensemble
from gtricks.prediction.inputs import Input
from gtricks.prediction.writing import as_frame, write_blocks

__all__ = ["Block", "Ensemble", "Input", "as_frame", "write_blocks"]
