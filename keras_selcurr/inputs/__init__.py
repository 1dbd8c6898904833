"""The kinds of input. Only the methods that build a model or an export import TensorFlow."""

from keras_selcurr.config.bodies import Kind
from keras_selcurr.inputs import image, text, vectors
from keras_selcurr.inputs.base import Input
from keras_selcurr.runs.facts import Facts

INPUTS: dict[Kind, type[Input]] = {
    "image": image.ImageInput,
    "text": text.TextInput,
    "vector": vectors.VectorInput,
}


def input_of(facts: Facts) -> Input:
    return INPUTS[facts.kind](facts)
