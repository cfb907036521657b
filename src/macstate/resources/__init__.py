"""Gene tables, signatures and models: plain data, rebuilt by the scripts in `tools/`."""

from pathlib import Path

RESOURCES = Path(__file__).parent
