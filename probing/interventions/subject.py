"""A model and the labelled inputs that it is to read."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from probing.core.examples import Examples
from probing.encoders.encoder_spec import EncoderSpec
from probing.encoders.reading import Where, Words

if TYPE_CHECKING:  # imports torch
    from probing.interventions.behaviour import Behaviour


@dataclass(frozen=True, eq=False)
class Subject:
    encoder: EncoderSpec
    words: Words  # by sentence; a whole text is a sentence of one word
    examples: Examples
    where: Where  # names a sentence in an error
    behaviour: "Behaviour | None" = None
