"""The story of examples/shortcut.py, with its figures recorded.

    python benchmarks/shortcut.py DATA CLASSIFIERS

The folders are those of classifiers.py. The story's models go to CLASSIFIERS/shortcut.
"""

import runpy
import sys
from pathlib import Path

from timing import record

data, classifiers = map(Path, sys.argv[1:3])
example = runpy.run_path(str(Path(__file__).parent.parent / "examples" / "shortcut.py"))
pattern, table = example["story"](data / "ag_news" / "train.parquet", classifiers / "shortcut")
record("shortcut", {"texts": example["SIZES"], "pattern": pattern, "accuracy": table.round(4).to_dict("index")})
