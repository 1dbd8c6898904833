"""The table of the views that a blend tries."""

from typing import NamedTuple

_BLEND = "keras_selcurr.models.blend"


class ViewEntry(NamedTuple):
    """A view's class as `module:class`, and what a report says that it goes by."""

    estimator: str
    description: str


# They are fitted in this order.
VIEWS = {
    "body": ViewEntry(f"{_BLEND}.kernels:BodyView", "what an input means"),
    "means": ViewEntry(f"{_BLEND}.means:MeansView", "how near each class's mean is"),
    "trees": ViewEntry(f"{_BLEND}.trees:TreesView", "rules on the columns"),
    "smooth": ViewEntry(f"{_BLEND}.kernels:SmoothView", "rows that are alike"),
    "guess": ViewEntry(f"{_BLEND}.guesses:GuessView", "the guess that comes with a row"),
    "words": ViewEntry(f"{_BLEND}.words:WordsView", "a text's very words"),
}
