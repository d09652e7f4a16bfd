"""Numbers that describe a pair. All are symmetric in its two texts, and what is missing stays NaN.

Each group of features is a function of one batch of pairs, so that a scorer can take only those it needs.
"""

import numpy as np
from rapidfuzz.distance import Indel, Postfix, Prefix
from rapidfuzz.process import cpdist

from dupwatch.models.pairs.batch import Pairs
from dupwatch.models.rules.lookalikes import weights_of_words, word_differences
from dupwatch.models.search.index import NEIGHBOURS
from dupwatch.models.text.language import FOREIGN
from dupwatch.models.text.words import Role

type Columns = dict[str, np.ndarray]

UNRELATED = 0.3  # A neighbour that is further away, or absent, counts as this far.
RIVALS = 8  # The nearest neighbours, which a pair has to stand out from.

_OPENINGS = "what which how why who when where is are do does can should would if i".split()
_FUNCTION_WORDS = {
    "me": ("i", "my", "me"),
    "you": ("you", "your"),
    "and": ("and", "or"),
    "preposition": ("in", "for", "at", "from", "with"),
    "modal": ("should", "would", "will"),
    "why": ("why",),
    "how": ("how",),
}


def both(name: str, sides: np.ndarray) -> Columns:
    """A value of each text, as two values of the pair."""
    one, other = sides[:, 0], sides[:, 1]
    return {f"{name}_min": np.minimum(one, other), f"{name}_max": np.maximum(one, other)}


def comparable_cosines(pairs: Pairs) -> np.ndarray:
    """The cosine, less what the two vectors' different mixes of meaning and spelling take from it."""
    most = sum(np.sqrt(share[:, 0] * share[:, 1]) for share in pairs.mix)
    return np.minimum(pairs.cosines / np.maximum(most, 0.7), 1)


def rivals(pairs: Pairs) -> np.ndarray:
    """[pair, side, rank]: each text's cosines to its neighbours other than the pair's other text."""
    known = pairs.neighbour_similarities
    near = np.full((len(pairs), 2, NEIGHBOURS), UNRELATED, np.float32)
    near[:, :, : known.shape[2]] = np.fmax(known[:, :, :NEIGHBOURS], UNRELATED)
    # Stored cosines are rounded, so the other text is the first neighbour that is not clearly closer.
    closer = near[:, :, :-1] > pairs.cosines[:, None, None] + 1e-3
    others = np.where(closer, near[:, :, :-1], near[:, :, 1:])
    others[np.isnan(known[:, :, 0])] = np.nan
    return others


def are_alone(pairs: Pairs) -> np.ndarray:
    """Neither text's neighbours are known, as in `score`."""
    return np.isnan(pairs.neighbour_similarities[:, :, 0]).all(axis=1)


def ranks(pairs: Pairs) -> np.ndarray:
    """How many neighbours are closer, for the text that has fewer such. 0 if neither's are known."""
    others = rivals(pairs)
    closer = np.where(np.isnan(others[:, :, 0]), NEIGHBOURS + 1, (others > pairs.cosines[:, None, None]).sum(axis=2))
    return closer.min(axis=1) % (NEIGHBOURS + 1)


def distance_ratio(cosines: np.ndarray, rival_cosines: np.ndarray) -> np.ndarray:
    """Below 0 where the two texts are closer to each other than to their rivals."""
    return np.log((1.02 - cosines) / (1.02 - rival_cosines))


def neighbourhood(pairs: Pairs) -> Columns:
    others, cosines = rivals(pairs), pairs.cosines[:, None]
    rank = np.where(np.isnan(others[:, :, 0]), np.nan, (others > cosines[:, :, None]).sum(axis=2))
    return {
        **both("rank", rank),
        **both("margin_1", cosines - others[:, :, 0]),
        **both("margin_3", cosines - others[:, :, :3].mean(axis=2)),
        **both("margin_all", cosines - others.mean(axis=2)),
        **both("rival_1", others[:, :, 0]),
        **both("rival_5", others[:, :, 4]),
        **both("rival_last", others[:, :, -1]),
        "distance_ratio": distance_ratio(pairs.cosines, others[:, :, :RIVALS].mean(axis=(1, 2))),
        "rival_gap": np.abs(others[:, 0] - others[:, 1]).mean(axis=1),
    }


def overlap(pairs: Pairs) -> Columns:
    words = pairs.alignment
    weight, missing, rarest_missing = weights_of_words(pairs)
    shared = np.flatnonzero((words.role >= Role.CONTENT) & ~words.missing)
    columns = {
        **both("missing_weight", missing),
        **both("missing_share", missing / np.maximum(weight, 1e-6)),
        **both("missing_rarest", rarest_missing),
        "shared_weight": (weight - missing).mean(axis=1),
        "shared_rarest": words.largest(shared, words.rarity(shared)).min(axis=1),
        **both("missing_names", words.total(words.novel[words.trait("capital", words.novel)])),
        **both("missing_unknown", words.total(words.novel[~words.trait("known", words.novel)])),
        **both("words", words.lengths),
    }
    for role in Role:
        columns |= both(f"missing_{role.name.lower()}", words.missing_counts[role])
    return columns


def closest_words(pairs: Pairs) -> np.ndarray:
    """For each novel word, its best cosine with a novel word of the other text; 0 if there is none."""
    words = pairs.alignment
    ones, others = words.across(words.novel)
    closest = np.zeros(len(words.word), np.float32)
    if len(ones):
        cosines = pairs.parsed.word_cosines(words.word[ones], words.word[others], pairs.encoder, pairs.runtime)
        np.maximum.at(closest, ones, cosines)
        np.maximum.at(closest, others, cosines)
    return closest[words.novel]


def soft_overlap(pairs: Pairs) -> Columns:
    words = pairs.alignment
    closest, counts = closest_words(pairs), words.total(words.novel)
    unexplained = words.rarity(words.novel) * (1 - closest)
    return {
        **both("unexplained", words.total(words.novel, unexplained)),
        **both("unexplained_rarest", words.largest(words.novel, unexplained)),
        **both("closeness", words.total(words.novel, closest) / np.where(counts, counts, np.nan)),
        "closest_word": np.where(counts.all(axis=1), words.largest(words.novel, closest).max(axis=1), np.nan),
    }


def wording(pairs: Pairs) -> Columns:
    words, parsed = pairs.alignment, pairs.parsed
    continued = np.flatnonzero((np.diff(words.partner) == 1) & (words.partner[:-1] >= 0) & (np.diff(words.slot) == 0))
    ones, others = ([text[:300] for text in pairs.texts(side)] for side in (pairs.left, pairs.right))
    return {
        "ngram_cosine": pairs.ngram_cosines,
        "edit_similarity": cpdist(ones, others, scorer=Indel.normalized_similarity),
        "same_start": cpdist(ones, others, scorer=Prefix.similarity),
        "same_end": cpdist(ones, others, scorer=Postfix.similarity),
        "shared_ends": words.shared_ends.sum(axis=1) / np.maximum(words.lengths.max(axis=1), 1),
        "shared_bigrams": words.total(continued).sum(axis=1) / (words.lengths.sum(axis=1) + 1),
        "reorderings": words.reorderings.mean(axis=1),
        "typos": words.total(np.flatnonzero(words.misspelt)).max(axis=1),
        "difference": word_differences(pairs),
        "foreign": (parsed.language[pairs.rows] >= FOREIGN).sum(axis=1),
        "shared_numbers": (words.role_counts[Role.NUMBER] - words.missing_counts[Role.NUMBER]).min(axis=1),
        **both("characters", parsed.length[pairs.rows]),
        **both(
            "sentences", np.array([[text.count("? ") + text.count(". ") for text in side] for side in (ones, others)]).T
        ),
    }


def asking(pairs: Pairs) -> Columns:
    """What kind of question each text is, and which function words set the two apart."""
    words = pairs.alignment
    has_words = words.lengths.ravel() > 0
    openings = np.zeros(len(has_words))
    openings[has_words] = words.place_among(_OPENINGS, words.starts[has_words])
    lacked = {f"lacks_{name}": words.lacked(*stems).sum(axis=1) for name, stems in _FUNCTION_WORDS.items()}
    return both("opening", openings.reshape(-1, 2)) | lacked


def feature_matrix(pairs: Pairs) -> np.ndarray:
    """float32[pair, FEATURE_NAMES]"""
    return pairs.in_batches(_matrix) if len(pairs) else np.empty((0, len(FEATURE_NAMES)), np.float32)


def _matrix(pairs: Pairs) -> np.ndarray:
    columns = {"cosine": comparable_cosines(pairs)}
    for group in (neighbourhood, overlap, soft_overlap, wording, asking):
        columns |= group(pairs)
    return np.array([columns[name] for name in FEATURE_NAMES], np.float32).T


def _names(of_pair: str, of_text: str) -> tuple[str, ...]:
    return (*of_pair.split(), *(f"{name}_{end}" for name in of_text.split() for end in ("min", "max")))


NEIGHBOUR_FEATURES = _names("rival_gap distance_ratio", "rank margin_1 margin_3 margin_all rival_1 rival_5 rival_last")
FEATURE_NAMES = (
    *NEIGHBOUR_FEATURES,
    *_names(
        "cosine shared_weight shared_rarest closest_word ngram_cosine edit_similarity same_start same_end "
        "shared_ends shared_bigrams reorderings typos difference foreign shared_numbers",
        "missing_weight missing_share missing_rarest missing_names missing_unknown words missing_light "
        "missing_asking missing_content missing_number missing_symbol missing_negation unexplained "
        "unexplained_rarest closeness characters sentences opening",
    ),
    *(f"lacks_{name}" for name in _FUNCTION_WORDS),
)
