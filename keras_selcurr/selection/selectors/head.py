"""The score that the network itself has learnt."""

from keras_selcurr.selection.outputs import Array, Outputs
from keras_selcurr.selection.selectors.base import Selector


class Head(Selector):
    """The logit of g, or of 1 − p_abstain."""

    def suits(self, outputs: Outputs) -> bool:
        return outputs.select is not None

    def score(self, outputs: Outputs) -> Array:
        assert outputs.select is not None
        return outputs.select(outputs.features)
