"""What a retrain makes: from what was asked for, the labels, the budget, and what earlier retrains tried."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from dupwatch.db.records import ModelVersion
from dupwatch.models.encoders.names import DEFAULT_ENCODER, is_static
from dupwatch.models.scorers.registry import DEFAULT_KIND, KINDS, LINEAR, MOST_ACCURATE, can_train_networks
from dupwatch.worker.config.errors import Refused
from dupwatch.worker.engine.messages import RetrainParams

# Fewer labels do more for the scorer than for an encoder.
_LABELS_TO_TUNE_FAST = 5_000
_LABELS_FOR_TREES = 5_000
_LABELS_FOR_STACK, _MINUTES_FOR_STACK = 20_000, 60
# What is costly is done again, unasked, only once the labels have grown by these factors.
_GROWTH_FOR_NETWORKS, _GROWTH_FOR_ENCODER_COMPARISON = 1.25, 2


@dataclass(frozen=True)
class Plan:
    """Versions keep it in their details, so a new field needs a default."""

    kind: str  # "builtin" if there are no labels to learn from.
    encoder: str
    encoder_was_asked: bool
    keeps_encoder: bool  # The active one serves as it is, and so does a stack's cross-encoder.
    changes_encoder: bool  # A person asked for another, which the gate may not veto.
    encoder_is_open: bool  # Nobody chose it, so the language of the labels may.
    minutes: float
    labels: int
    newest_label: int

    @property
    def learns(self) -> bool:
        return KINDS[self.kind].learns

    @property
    def trains_networks(self) -> bool:
        return KINDS[self.kind].fine_tunes and not self.keeps_encoder

    @property
    def needs_tuning_texts(self) -> bool:
        fits_fast = is_static(self.encoder) and not self.keeps_encoder
        return self.trains_networks or (fits_fast and self.labels >= _LABELS_TO_TUNE_FAST and self.kind != LINEAR)

    @property
    def starts_fast(self) -> bool:
        """A change to `fast` runs no network. To ask for it again has its table fitted to the collection."""
        return is_static(self.encoder) and self.changes_encoder and not self.needs_tuning_texts


def choose(
    params: RetrainParams,
    minutes: float,
    labels: int,
    newest_label: int,
    versions: Sequence[ModelVersion],
    encoders_used: Collection[str],
    last_one_failed: bool,
    of_tickets: bool = False,
) -> Plan:
    asked_kind, asked_encoder = params.model, params.encoder
    # Here and not where the job is asked for: a client without TensorFlow may have workers with it.
    if asked_kind and KINDS[asked_kind].neural and not can_train_networks():
        raise Refused(f"to train `{asked_kind}` takes TensorFlow. Install it with: pip install 'dupwatch[neural]'")
    active = next((version for version in versions if version.active), None)
    earlier = [Plan(**version.details["plan"]) for version in versions if "plan" in version.details]
    in_use = active.encoder if active else DEFAULT_ENCODER
    encoder = asked_encoder or in_use

    justified = labels >= _LABELS_FOR_STACK and minutes >= _MINUTES_FOR_STACK and not is_static(encoder)
    due = all(labels >= _GROWTH_FOR_NETWORKS * plan.labels for plan in earlier if plan.trains_networks)
    # A machine that cannot train networks, for want of memory or of TensorFlow, must still get new trees.
    left_to_us = params.automatic and not last_one_failed and can_train_networks() and not of_tickets
    networks = KINDS[asked_kind].fine_tunes if asked_kind else left_to_us and justified and due
    if networks and is_static(encoder):
        raise Refused("`stack` fine-tunes a transformer, which `fast` is not: add --encoder accurate")
    keeps_encoder = active is not None and asked_encoder is None and not networks
    keeps_stack = keeps_encoder and active is not None and KINDS[active.kind].fine_tunes
    plain = LINEAR if of_tickets or labels < _LABELS_FOR_TREES else DEFAULT_KIND
    kind = asked_kind or (MOST_ACCURATE if networks or keeps_stack else plain)

    # To return to the default from another encoder is a choice too.
    chosen = asked_encoder or any(plan.encoder_was_asked for plan in earlier)
    unchosen = not chosen and set(encoders_used) <= {DEFAULT_ENCODER} and not (KINDS[kind].fine_tunes and keeps_encoder)
    untried = all(labels >= _GROWTH_FOR_ENCODER_COMPARISON * plan.labels for plan in earlier if plan.encoder_is_open)
    return Plan(
        kind=kind,
        encoder=encoder,
        encoder_was_asked=asked_encoder is not None,
        keeps_encoder=keeps_encoder,
        changes_encoder=encoder != in_use,
        encoder_is_open=unchosen and (networks or untried) and kind != LINEAR,
        minutes=minutes,
        labels=labels,
        newest_label=newest_label,
    )
