"""What every analysis shares: parallel tasks, seeds, checkpoints and files."""

from .checkpoint import Checkpoint, start_run
from .export import write_csv
from .failure import Failure, all_results, split_by_number, split_failures
from .files import PathLike, as_path, atomic_write
from .fingerprint import fingerprint
from .merging import merged_seeds
from .pickling import Cached, HoldsCode, Rebuilt
from .saving import Saveable, is_saved, load
from .seeds import derive_seed, random_stream, resolve_seed
from .tasks import run_tasks
from .threads import thread_count

__all__ = [
    "Cached",
    "Checkpoint",
    "Failure",
    "HoldsCode",
    "PathLike",
    "Rebuilt",
    "Saveable",
    "all_results",
    "as_path",
    "atomic_write",
    "derive_seed",
    "fingerprint",
    "is_saved",
    "load",
    "merged_seeds",
    "random_stream",
    "resolve_seed",
    "run_tasks",
    "split_by_number",
    "split_failures",
    "start_run",
    "thread_count",
    "write_csv",
]
