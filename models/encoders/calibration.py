"""Puts a user's encoder on the default one's scale. Some give any two texts a cosine over 0.7."""

import numpy as np

from dupwatch.models.base.runtime import Runtime
from dupwatch.models.base.vectors import unit
from dupwatch.models.encoders.base import Encoder

# Pairs on one topic, most of which ask different things: the kind that a threshold has to tell apart.
PROBES = """
how do i get a stain out of a shirt | what removes coffee stains from clothes
why is my bread so dense | why does my bread not rise
what is the best way to learn to swim | how long does it take to learn to swim
when does the museum open | how much is a ticket for the museum
how do i renew my passport | what do i need for a new passport
my laptop will not charge | my laptop battery drains quickly
how can i sleep better | why do i wake up at night
what causes earthquakes | how are earthquakes measured
how do i merge two branches in git | how do i undo a merge in git
is it safe to run every day | how often should i go running
how do i ask for a raise | how do i negotiate a higher salary
my order arrived damaged | my order never arrived
why are the leaves of my plant turning yellow | how often should i water my plant
how do vaccines work | what are the side effects of vaccines
what is a good first camera | which lens should a beginner buy
how do i file my taxes late | what is the penalty for filing taxes late
the printer prints blank pages | the printer does not pick up paper
how do i train a puppy to sit | how do i stop my puppy from biting
what is the area of a circle | how do you find the circumference of a circle
why did the roman empire fall | when did the roman empire end
can i change my flight | how do i cancel my flight
my wifi keeps dropping | why is my wifi so slow
how do i tune a guitar | how often should i change guitar strings
what should i see in lisbon | where should i stay in lisbon
"""
USUAL_COSINE = 0.604  # Their mean, by the default encoder.
_SHARES = np.linspace(-1, 1, 201)


def offset_for(encoder: Encoder, runtime: Runtime) -> np.ndarray:
    """The part of what all vectors share that, once taken away, gives the probes their usual cosine."""
    vectors = encoder.encode([text for line in PROBES.strip().split("\n") for text in line.split(" | ")], runtime)
    shared = vectors.mean(axis=0)

    def cosine(share: float) -> float:
        moved = unit(vectors - share * shared)
        return (moved[::2] * moved[1::2]).sum(axis=1).mean()

    return (min(_SHARES, key=lambda share: abs(cosine(share) - USUAL_COSINE)) * shared).astype(np.float32)
