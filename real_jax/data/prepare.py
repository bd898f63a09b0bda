"""Downloads a TFDS data set and prepares it for runs. It needs TensorFlow.

It writes ArrayRecord files to a local folder, and TFRecord files to a bucket. Unlike `tfds build`,
it does not need Apache Beam.
"""

import argparse
import importlib.util

from real_jax.data.sources.tfds import default_root
from real_jax.support import files


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m real_jax.data.prepare", description=__doc__)
    parser.add_argument("name", help="as in TFDS's catalogue: cifar100, imagenet2012, ...")
    parser.add_argument("path", nargs="?", default=default_root(), help="default: %(default)s")
    parser.add_argument(
        "--archives", help="where manual downloads are; default: PATH/downloads/manual"
    )
    options = parser.parse_args()
    if not importlib.util.find_spec("tensorflow"):
        parser.error("preparing needs TensorFlow: pip install 'real_jax[tensorflow]'")
    import tensorflow_datasets as tfds

    # ArrayRecord's writer opens only local files, and would fail after the split is shuffled.
    file_format = "tfrecord" if files.is_remote(options.path) else "array_record"
    try:
        builder = tfds.builder(
            options.name, data_dir=files.locate(options.path), file_format=file_format
        )
        downloads = tfds.download.DownloadConfig(
            manual_dir=options.archives, try_download_gcs=False
        )
        builder.download_and_prepare(download_config=downloads)
    except (AssertionError, ValueError) as error:  # TFDS asserts that manual downloads are there.
        parser.error(str(error))
    print(builder.data_dir)


if __name__ == "__main__":
    main()
