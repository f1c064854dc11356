"""One notebook through papermill, in a process of its own so that it has its own environment."""

import json
import sys
from pathlib import Path

import papermill

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    papermill.execute_notebook(
        folder / "in.ipynb",
        folder / "out.ipynb",
        json.loads((folder / "parameters.json").read_text()),
        progress_bar=False,
        request_save_on_cell_execute=False,
        extra_arguments=sys.argv[2:],  # For the kernel.
    )
