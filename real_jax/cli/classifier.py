"""The commands that make, change and use a classifier of photos."""

import argparse
import os
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import real_jax
from real_jax.cli import output
from real_jax.support.errors import UsageError

if TYPE_CHECKING:
    from real_jax.classifier.live import Classifier

IMAGES_A_BATCH = 32  # Makes at most four CPU devices, each with its own copy of the weights.


def add_commands(commands: Any) -> None:
    """Adds each command, with its arguments, to what `add_subparsers` returned."""

    def command(name: str, handler: Callable[..., None], summary: str) -> argparse.ArgumentParser:
        description = f"{summary[0].upper()}{summary[1:]}."
        parser = commands.add_parser(name, help=summary, description=description)
        parser.add_argument("model", metavar="MODEL", help="the model's folder")
        add_trust_option(parser)
        parser.set_defaults(handler=handler)
        return parser

    learn = command("learn", _learn, "create a model from labelled photos, or extend one")
    predict = command("predict", _predict, "classify photos")
    evaluate = command("evaluate", _evaluate, "score a model, and find likely wrong labels")
    threshold = command("threshold", _threshold, 'fit the score below which it answers "unknown"')
    info = command("info", _info, "show a model's backbone and classes")
    rename = command("rename", _rename, "rename a class, or join it with another")
    relabel = command("relabel", _relabel, "move learned photos to another class")
    forget = command("forget", _forget, "remove photos from a model exactly, or retire a class")
    merge = command("merge", _merge, "create or extend a model from others of the same backbone")
    embed = command("embed", _embed, "write small files that stand in for photos")

    for parser in (learn, evaluate, threshold):
        parser.add_argument(
            "images",
            metavar="IMAGES",
            help="a folder with a folder for each class, or a CSV file of paths and labels",
        )
    for parser in (predict, relabel, forget, embed):
        count = "*" if parser is forget else "+"
        parser.add_argument("paths", metavar="PATH", nargs=count, help="a photo, or a folder")
    for parser in (learn, embed):
        parser.add_argument(
            "--backbone",
            help="for a new model: a Hugging Face name (default: facebook/dinov2-small), a folder "
            "of such weights, a run's workdir, or another model",
        )
        parser.add_argument(
            "--detail",
            choices=("low", "medium", "high"),  # Importing features.views would slow --help.
            help="for a new model on pretrained weights: more is slower and more accurate",
        )
    predict.add_argument("--format", choices=output.PREDICTION_FORMATS, default="table")
    predict.add_argument(
        "--top-k", type=int, default=1, metavar="K", help="list the K best classes"
    )
    evaluate.add_argument(
        "--picture", metavar="FILE", help="the confusion picture; default: a new confusion*.png"
    )
    evaluate.add_argument(
        "--page", metavar="FILE", help="write an HTML page, with thumbnails of the worst mistakes"
    )
    threshold.add_argument(
        "--reject",
        type=share,
        default=0.05,
        metavar="SHARE",
        help="how many photos of known classes may be rejected (default: 5%%); 0 for no threshold",
    )
    rename.add_argument("old", metavar="OLD", help="a class")
    rename.add_argument("new", metavar="NEW", help="its new name, or the class to join")
    relabel.add_argument("--to", required=True, metavar="CLASS", help="an old or a new class")
    forget.add_argument(
        "--class",
        dest="classes",
        action="append",
        metavar="NAME",
        help="retire a class without its photos; this is not unlearning",
    )
    merge.add_argument("others", metavar="OTHER", nargs="+", help="a model, which is only read")
    embed.add_argument(
        "-o", "--output", required=True, metavar="FOLDER", help="gets NAME.embedding for each photo"
    )
    for parser in (evaluate, info):
        parser.add_argument("--format", choices=("table", "json"), default="table")
    for parser in (predict, evaluate):
        parser.add_argument(
            "--threshold",
            type=float,
            metavar="SCORE",
            help='answer "unknown" below this score; default: what `real-jax threshold` fitted',
        )
    for parser in (learn, predict, evaluate, threshold, relabel, forget):
        parser.add_argument(
            "--skip-unreadable", action="store_true", help="go on without files that are damaged"
        )


def add_trust_option(parser: argparse.ArgumentParser) -> None:
    """Adds `--trust`, which every command that opens a model needs."""
    parser.add_argument(
        "--trust",
        action="append",
        default=[],
        metavar="MODULE:ATTRIBUTE",
        help="a backbone of your own that the model may import, which runs its code",
    )


def share(text: str) -> float:
    """Reads "5%" or "0.05"."""
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)


def _start() -> None:
    from real_jax import runtime

    runtime.use_cpu_cores(IMAGES_A_BATCH)
    runtime.use_compilation_cache()
    # Pillow warns of odd metadata, and of sizes below our own limit.
    warnings.filterwarnings("ignore", module=r"PIL\.")


def _open(options: argparse.Namespace) -> "Classifier":
    _start()
    settings = {key: getattr(options, key, None) for key in ("backbone", "detail")}
    return real_jax.Classifier(options.model, trust=options.trust, **settings)


def _learn(options: argparse.Namespace) -> None:
    change = _open(options).learn(options.images, skip_unreadable=options.skip_unreadable)
    output.print_change(options.model, change)


def _predict(options: argparse.Namespace) -> None:
    _start()
    predictor = real_jax.Predictor(
        options.model, top_k=options.top_k, threshold=options.threshold, trust=options.trust
    )
    model = predictor.classifier.snapshot().model
    if (options.threshold, model.threshold) != (None, None) and output.UNKNOWN in model.classes:
        raise UsageError(
            f"{options.model} has a class named {output.UNKNOWN!r}, which could not be told from "
            "the answer below the threshold. `real-jax rename` gives it another name."
        )
    predictions = predictor.of_files(options.paths, skip_unreadable=options.skip_unreadable)
    output.PREDICTION_FORMATS[options.format](predictions)


def _evaluate(options: argparse.Namespace) -> None:
    _start()
    from real_jax.classifier import confusion, page
    from real_jax.support import files
    from real_jax.support.progress import log

    evaluation = real_jax.evaluate(
        options.model,
        options.images,
        threshold=options.threshold,
        skip_unreadable=options.skip_unreadable,
        trust=options.trust,
    )
    output.print_evaluation(evaluation, options.format)
    if options.page:
        html = page.render(evaluation, f"{options.model} on {options.images}")
        files.write_whole(files.locate(options.page), html.encode())
        log.info(f"page: {options.page}")
    if options.picture or not options.page:
        picture = options.picture or _unused_picture_name()
        confusion.draw(evaluation, os.path.expanduser(picture))
        log.info(f"confusion picture: {picture}")


def _unused_picture_name() -> str:
    name, number = "confusion.png", 1
    while os.path.lexists(name):
        number += 1
        name = f"confusion-{number}.png"
    return name


def _threshold(options: argparse.Namespace) -> None:
    _start()
    fitted = real_jax.fit_threshold(
        options.model,
        options.images,
        options.reject,
        skip_unreadable=options.skip_unreadable,
        trust=options.trust,
    )
    output.print_threshold(fitted)


def _info(options: argparse.Namespace) -> None:
    output.print_info(real_jax.info(options.model, trust=options.trust), options.format)


def _rename(options: argparse.Namespace) -> None:
    output.print_change(options.model, _open(options).rename(options.old, options.new))


def _relabel(options: argparse.Namespace) -> None:
    classifier = _open(options)
    change = classifier.relabel(options.paths, options.to, skip_unreadable=options.skip_unreadable)
    output.print_change(options.model, change)


def _forget(options: argparse.Namespace) -> None:
    if bool(options.paths) == bool(options.classes):
        raise UsageError("Name either the photos to forget, or a class to retire: --class NAME.")
    if missing := [path for path in options.paths if not os.path.lexists(path)]:
        raise UsageError(
            f"There is no {', '.join(missing)}. To retire a class by its name, use --class NAME."
        )
    if options.paths:
        change = _open(options).forget(options.paths, skip_unreadable=options.skip_unreadable)
        print("Forgotten. Copies and backups of the model still hold these photos' sums.")
    else:
        change = _open(options).retire(*options.classes)
        print(
            "Retired, and no longer predicted. This is not unlearning: the photos stay in the "
            "model's sums and hashes until `real-jax forget` is given the photos themselves."
        )
    output.print_change(options.model, change)


def _merge(options: argparse.Namespace) -> None:
    change = real_jax.merge(options.model, *options.others, trust=options.trust)
    output.print_change(options.model, change)


def _embed(options: argparse.Namespace) -> None:
    classifier = _open(options)
    from real_jax.classifier.editing import write_embeddings

    if not options.backbone:  # Or a mistyped name would give embeddings that fit no model.
        classifier.snapshot()
    count = write_embeddings(classifier, options.paths, options.output)
    print(f"{output.printable(options.output)}: {count:,} embeddings")
