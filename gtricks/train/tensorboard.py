"""Each epoch's figures as TensorBoard logs."""

from pathlib import Path
from typing import Any

from gtricks.errors import InputError
from gtricks.train.progress import Progress


class Logs:
    def __init__(self) -> None:
        try:
            from torch.utils.tensorboard import SummaryWriter
        except ImportError as error:
            raise InputError("TensorBoard logs need the extra tensorboard: pip install tensorboard") from error
        self._open: Any = SummaryWriter
        self._writer: Any = None

    def add(self, folder: Path, metric: str, progress: Progress) -> None:
        epoch = progress.history[-1]
        if self._writer is None:  # after a kill, hide the epochs that are being trained again
            self._writer = self._open(folder, purge_step=epoch.epoch)
        for tag, value in (
            ("loss/train", epoch.loss),
            ("loss/val", epoch.val_loss),
            (f"{metric}/val", epoch.val),
            ("lr", epoch.lr),
        ):
            self._writer.add_scalar(tag, value, epoch.epoch)

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()
        self._writer = None
