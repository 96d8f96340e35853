"""How models, maps and explanations show in a notebook: HTML with no script."""

import base64
import io

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

from mrfcm.explain.explanation import REASONS, Explanation
from mrfcm.maps.map import Map
from mrfcm.model.model import Model
from mrfcm.report.examples import Waterfall
from mrfcm.report.figures import plot_map
from mrfcm.report.model_page import ModelView
from mrfcm.report.rendering import render


def model_html(model: Model) -> str:
    return render("notebook_model.html", ModelView(model))


def explanation_html(explanation: Explanation) -> str:
    view = {"waterfall": Waterfall.of(explanation, REASONS), "note": explanation.note}
    return render("notebook_explanation.html", view)


def map_html(m: Map) -> str:
    return render("notebook_map.html", {"map": m, "picture": _as_address(plot_map(m))})


def _as_address(figure: Figure) -> str:
    plt.close(figure)
    picture = io.BytesIO()
    figure.savefig(picture, format="svg")
    return f"data:image/svg+xml;base64,{base64.b64encode(picture.getvalue()).decode()}"
