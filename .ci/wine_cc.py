"""A C compiler under Wine: it leaves its arguments in a folder for under_wine.py, and waits."""

import json
import os
import sys
import time
from pathlib import Path

draft = Path(sys.argv[1], os.urandom(8).hex())
draft.write_text(json.dumps(sys.argv[2:]))
draft.rename(draft.with_suffix(".request"))
while not draft.with_suffix(".reply").exists():
    time.sleep(0.1)
status, output, messages = json.loads(draft.with_suffix(".reply").read_text())
sys.stdout.write(output)
sys.stderr.write(messages)
sys.exit(status)
