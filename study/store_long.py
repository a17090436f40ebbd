"""Put the fits of a run into study/long: python study/store_long.py outputs"""

import lzma
import sys
from pathlib import Path

from probing.store import Store, to_line

LONG = Path(__file__).parent / "long"

results = Store(Path(sys.argv[1])).read() | Store(LONG).read()
(LONG / "results").mkdir(parents=True, exist_ok=True)
lines = b"".join(to_line(results[key]) for key in sorted(results))
(LONG / "results" / "en.jsonl.xz").write_bytes(lzma.compress(lines))
print(f"{len(results)} fits")
