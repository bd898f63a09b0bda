"""The figures of docs/classifier.md.

python -m benchmarks.photos defaults DATA     # DATA holds grocery/ and cifar100/; no test split
python -m benchmarks.photos accuracy DATA     # on grocery's test split
python -m benchmarks.photos live JPEG_FOLDER  # an open Classifier, and the estimator
python -m benchmarks.photos commands JPEG_FOLDER
python -m benchmarks.photos memory CIFAR100_FOLDER
"""

import argparse
import pkgutil
from pathlib import Path

MODULE_OF = {
    "defaults": "photos_accuracy",
    "accuracy": "photos_accuracy",
    "live": "photos_live",
    "commands": "photos_commands",
    "memory": "photos_commands",
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=MODULE_OF)
    parser.add_argument("images", type=Path)
    parser.add_argument(
        "--scratch", type=Path, default=Path("runs/photos"), help="keeps features and test photos"
    )
    options = parser.parse_args()
    options.scratch.mkdir(parents=True, exist_ok=True)
    pkgutil.resolve_name(f"benchmarks.{MODULE_OF[options.part]}:{options.part}")(
        options.images, options.scratch
    )


if __name__ == "__main__":
    main()
