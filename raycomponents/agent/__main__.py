"""`python3 <this folder> MODULE` runs MODULE's main(), and leaves the image's PYTHONPATH and directory alone."""

import sys
from importlib import import_module
from pathlib import Path

if __name__ == "__main__":
    folder = Path(sys.path[0])
    sys.path[0] = str(folder.parent)
    import_module(f"{folder.name}.{sys.argv[1]}").main()
