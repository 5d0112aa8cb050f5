"""The processes that share one training under `torchrun`. A single one needs no PyTorch here."""

import atexit
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

from l3fbench.errors import UsageError

Value = TypeVar("Value")

# The others wait while the first decodes, validates or queues for the lock. torchrun stops all if one dies.
_LONGEST_WAIT = timedelta(days=7)


@dataclass(frozen=True)
class Processes:
    """This process's `rank` among `count`. All must call the methods that communicate, in the same order."""

    rank: int = 0
    count: int = 1
    # The rank on this machine.
    local_rank: int = 0

    @classmethod
    def of_torchrun(cls) -> "Processes":
        # Cluster schedulers set RANK too, for jobs that have nothing to do with one another.
        if "TORCHELASTIC_RUN_ID" not in os.environ:
            return cls()
        return cls(*(int(os.environ[name]) for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK")))

    @property
    def is_first(self) -> bool:
        return self.rank == 0

    def join(self, device: str) -> str:
        """Connect to the other processes. Returns the device of this one: on CUDA, each has its own."""
        if self.count == 1:
            return device
        import torch
        from torch import distributed

        from l3fbench.methods.inference.devices import choose_device

        # Each tries only its own GPU: in exclusive-process mode, trying another's would take it away.
        on_cuda = device in ("auto", "cuda") and torch.cuda.is_available()
        own = f"cuda:{self.local_rank}" if on_cuda else device
        place = torch.device(device) if ":" in device else choose_device(own)
        if place.type == "mps" or ":" in device:
            raise UsageError(
                f"{self.count} processes cannot share the device {place}. Pass --device cpu, or "
                "--device cuda and choose the GPUs with CUDA_VISIBLE_DEVICES."
            )
        if place.type == "cuda":
            torch.cuda.set_device(place)
        if not distributed.is_initialized():
            distributed.init_process_group("nccl" if place.type == "cuda" else "gloo", timeout=_LONGEST_WAIT)
        return str(place)

    def share(self, batch: int) -> slice:
        """This process's patches of a batch. The first processes take one more if it does not divide."""
        if batch < self.count:
            raise UsageError(
                f"{self.count} processes share each batch, so batch must be at least {self.count}, "
                f"not {batch}. Use fewer processes, or change the recipe with --set batch={self.count}."
            )
        each, spare = divmod(batch, self.count)
        return slice(*(rank * each + min(rank, spare) for rank in (self.rank, self.rank + 1)))

    def gathered(self, value: Value) -> list[Value]:
        """Every process's `value`, by rank."""
        values: list[Any] = [value] * self.count
        if self.count > 1:
            from torch import distributed

            distributed.all_gather_object(values, value)
        return values

    def wait(self) -> None:
        """Return when all have got here."""
        self.gathered(None)

    def finish(self) -> None:
        """Wait for the others, and disconnect at exit. After an error that could hang, so it is not done."""
        self.wait()
        if self.count > 1:
            atexit.register(_leave)

    @contextmanager
    def first_goes_first(self) -> Iterator[None]:
        """The others run the block after the first has, and so find what it wrote or cached."""
        if not self.is_first:
            self.wait()
        yield
        if self.is_first:
            self.wait()


def _leave() -> None:
    from torch import distributed

    if distributed.is_initialized():
        distributed.destroy_process_group()


ALONE = Processes()
