# The public names. Type checkers read this file, and `__init__.py` imports each name on its first use.

from .api.alignment import align as align
from .api.alignment import align_accuracy as align_accuracy
from .api.benchmark import demo as demo
from .api.benchmark import run as run
from .api.benchmark import score as score
from .api.curation import audit as audit
from .api.curation import confirm as confirm
from .api.curation import exclude as exclude
from .api.curation import include as include
from .api.curation import orient as orient
from .api.curation import pair as pair
from .api.data import convert as convert
from .api.data import ingest as ingest
from .api.data import load_dataset as load_dataset
from .api.data import read as read
from .api.data import write as write
from .api.depth import depth as depth
from .api.depth import refocus as refocus
from .api.download import download as download
from .api.methods import measure as measure
from .api.methods import restore as restore
from .api.methods import train as train
from .api.patches import PatchDataset as PatchDataset
from .api.release import release as release
from .api.release import verify as verify
from .api.report import report as report
from .api.report import summarise as summarise
from .api.split import split as split
from .api.synth import synth as synth
from .api.takes import takes as takes
from .api.workspace import cache as cache
from .api.workspace import catalogue as catalogue
from .errors import L3FBenchError as L3FBenchError
from .errors import UsageError as UsageError

__version__: str
