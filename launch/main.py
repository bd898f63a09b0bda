"""python launch/main.py --config=configs/NAME.py [--workdir=DIR] [--config.KEY=VALUE ...]"""

import sys

from real_jax.cli import main

if __name__ == "__main__":
    sys.exit(main(["run", *sys.argv[1:]]))
