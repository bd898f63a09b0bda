"""The commands that make, change and use a classifier of photos."""

import argparse
import os
import warnings
from typing import Any

import real_jax
from real_jax.cli import output
from real_jax.support.errors import UsageError

IMAGES_A_BATCH = 32  # Makes at most four CPU devices, each with its own copy of the weights.


def add_commands(commands: Any) -> None:
    def command(name: str, handler: Any, summary: str) -> argparse.ArgumentParser:
        parser = commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        parser.add_argument("model", metavar="MODEL", help="the model's folder")
        parser.set_defaults(handler=handler)
        return parser

    learn = command("learn", _learn, "create a model from folders of photos, or extend one")
    predict = command("predict", _predict, "classify photos")
    evaluate = command("evaluate", _evaluate, "score a model on folders of photos, class by class")
    info = command("info", _info, "show a model's backbone and classes")
    forget = command("forget", _forget, "remove photos from a model exactly, or retire a class")
    merge = command("merge", _merge, "create or extend a model from others of the same backbone")

    for parser in (learn, evaluate):
        parser.add_argument("images", metavar="IMAGES", help="holds a folder for each class")
    for parser, count in ((predict, "+"), (forget, "*")):
        parser.add_argument("paths", metavar="PATH", nargs=count, help="a photo, or a folder")
    merge.add_argument("others", metavar="OTHER", nargs="+", help="a model, which is only read")
    learn.add_argument(
        "--backbone",
        help="for a new model: a Hugging Face name (default: facebook/dinov2-small), a folder of "
        "such weights, a run's workdir, or another model",
    )
    predict.add_argument("--format", choices=output.PREDICTION_FORMATS, default="table")
    predict.add_argument(
        "--top-k", type=int, default=1, metavar="K", help="list the K best classes"
    )
    evaluate.add_argument(
        "--picture", metavar="FILE", help="the confusion picture; default: a new confusion*.png"
    )
    forget.add_argument(
        "--class",
        dest="classes",
        action="append",
        metavar="NAME",
        help="retire a class without its photos; this is not unlearning",
    )
    for parser in (evaluate, info):
        parser.add_argument("--format", choices=("table", "json"), default="table")
    for parser in (predict, evaluate):
        parser.add_argument(
            "--threshold",
            type=float,
            metavar="SCORE",
            help='answer "unknown" below this score; a typical learned photo scores about 1',
        )
    for parser in (learn, predict, evaluate, forget):
        parser.add_argument(
            "--skip-unreadable", action="store_true", help="go on without files that are damaged"
        )


def _start() -> None:
    from real_jax import runtime

    runtime.use_cpu_cores(IMAGES_A_BATCH)
    runtime.use_compilation_cache()
    # Pillow warns of odd metadata, and of sizes below our own limit.
    warnings.filterwarnings("ignore", module=r"PIL\.")


def _learn(options: argparse.Namespace) -> None:
    _start()
    change = real_jax.learn(
        options.model,
        options.images,
        backbone=options.backbone,
        skip_unreadable=options.skip_unreadable,
    )
    if change.before == change.after:
        print("The model already holds these photos.")
    output.print_change(options.model, change)


def _predict(options: argparse.Namespace) -> None:
    _start()
    predictor = real_jax.Predictor(options.model, top_k=options.top_k, threshold=options.threshold)
    if options.threshold is not None and output.UNKNOWN in predictor.solution.ledger.classes:
        raise UsageError(
            f"{options.model} has a class named {output.UNKNOWN!r}, which could not be told from "
            "the answer below the threshold. Retire it, and learn its photos under another name."
        )
    predictions = predictor.of_files(options.paths, skip_unreadable=options.skip_unreadable)
    output.PREDICTION_FORMATS[options.format](predictions)


def _evaluate(options: argparse.Namespace) -> None:
    _start()
    from real_jax.classifier import confusion
    from real_jax.support.progress import log

    evaluation = real_jax.evaluate(
        options.model,
        options.images,
        threshold=options.threshold,
        skip_unreadable=options.skip_unreadable,
    )
    output.print_evaluation(evaluation, options.format)
    picture = options.picture or _unused_picture_name()
    confusion.draw(evaluation, picture)
    log.info(f"confusion picture: {picture}")


def _unused_picture_name() -> str:
    name, number = "confusion.png", 1
    while os.path.lexists(name):
        number += 1
        name = f"confusion-{number}.png"
    return name


def _info(options: argparse.Namespace) -> None:
    output.print_info(real_jax.info(options.model), options.format)


def _forget(options: argparse.Namespace) -> None:
    if bool(options.paths) == bool(options.classes):
        raise UsageError("Name either the photos to forget, or a class to retire: --class NAME.")
    if missing := [path for path in options.paths if not os.path.lexists(path)]:
        raise UsageError(
            f"There is no {', '.join(missing)}. To retire a class by its name, use --class NAME."
        )
    _start()
    if options.paths:
        change = real_jax.forget(
            options.model, options.paths, skip_unreadable=options.skip_unreadable
        )
        print("Forgotten. Copies and backups of the model still hold these photos' sums.")
    else:
        change = real_jax.retire(options.model, *options.classes)
        print(
            "Retired, and no longer predicted. This is not unlearning: the photos stay in the "
            "model's sums and hashes until `real-jax forget` is given the photos themselves."
        )
    output.print_change(options.model, change)


def _merge(options: argparse.Namespace) -> None:
    output.print_change(options.model, real_jax.merge(options.model, *options.others))
