# The public names. Type checkers read this file, and `__init__.py` imports each name on its first use.

from .api.alignment import align as align, align_accuracy as align_accuracy
from .api.benchmark import demo as demo, run as run, score as score
from .api.curation import (
    audit as audit,
    confirm as confirm,
    exclude as exclude,
    include as include,
    orient as orient,
    pair as pair,
)
from .api.data import (
    convert as convert,
    ingest as ingest,
    load_dataset as load_dataset,
    read as read,
    write as write,
)
from .api.depth import depth as depth, refocus as refocus
from .api.download import download as download
from .api.methods import measure as measure, restore as restore, train as train
from .api.patches import PatchDataset as PatchDataset
from .api.release import release as release, verify as verify
from .api.report import report as report, summarise as summarise
from .api.split import split as split
from .api.synth import synth as synth
from .api.takes import takes as takes
from .api.workspace import cache as cache, catalogue as catalogue
from .errors import L3FBenchError as L3FBenchError, UsageError as UsageError

__version__: str
