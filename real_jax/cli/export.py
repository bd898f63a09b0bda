"""The command that writes a model as an ONNX file."""

import argparse
from typing import Any

from real_jax.cli.classifier import add_trust_option


def add_commands(commands: Any) -> None:
    """Adds the command, with its arguments, to what `add_subparsers` returned."""
    parser = commands.add_parser(
        "export",
        help="write a model as one ONNX file",
        description="Write a model as one ONNX file, from pixels to probabilities.",
    )
    parser.add_argument("model", metavar="MODEL", help="the model's folder")
    parser.add_argument("file", metavar="FILE.onnx", help="the file to write or replace")
    add_trust_option(parser)
    parser.set_defaults(handler=_export)


def _export(options: argparse.Namespace) -> None:
    from real_jax.classifier.export import export

    export(options.model, options.file, trust=options.trust)
