"""What each figure draws."""

import numpy as np

from real_jax.report import figures
from real_jax.report.rows import overview_rows, study_rows


def legend_of(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def test_every_variant_has_a_curve_of_its_own(results):
    runs = [results({"analytic.width": 10 + number}, top1=number) for number in range(13)]
    figure = figures.accuracy_by_phase(overview_rows({"w": runs})[0])
    lines = figure.axes[0].lines
    assert [line.get_ydata()[-1] for line in lines] == list(range(13))
    assert len({(line.get_color(), line.get_marker()) for line in lines}) == 13
    assert len(set(legend_of(figure))) == 13


def test_the_matrix_holds_each_phase_s_classes_after_each_later_phase(results):
    run = results()
    run["phases"][1]["top1_by_phase_learned"] = [30.0, 80.0]
    (image,) = figures.accuracy_matrices(overview_rows({"w": [run]})[0]).axes[0].images
    np.testing.assert_array_equal(image.get_array().filled(-1), [[50, -1], [30, 80]])


def test_figure_2_has_measured_curves_and_cited_points(results, study):
    changes = {"data.name": "cifar100", "method": "lucir"}
    run = results(changes, tasks=(50, *[5] * 10), keeps_exemplars=True)
    figure = figures.beside_cited(study_rows(study("table1", ("LUCIR", {"phases": 10}, run))))
    (axes,) = figure.axes
    lines = dict(zip(legend_of(figure), [*axes.lines, *axes.child_axes[0].lines], strict=True))
    assert lines["LUCIR (keeps exemplars)"].get_linestyle() == "--"
    assert lines["REAL (cited, ResNet-18)"].get_ydata() == [64.61]
