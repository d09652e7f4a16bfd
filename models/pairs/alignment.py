"""Which words of each text have a counterpart in the other, for many pairs at once."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from dupwatch.models.pairs.parsing import ParsedCorpus
from dupwatch.models.text.lexicon import PRIME, unpack
from dupwatch.models.text.variants import variants
from dupwatch.models.text.words import Role

_MOST_COMPARED = 6  # Of a text's missing words, those that are compared with each of the other's.
_FAMILIAR_COUNT = 3


class Alignment:
    """The arrays have one entry for each word of each text of each pair, in reading order.

    A `slot` is one text of one pair: 2 * pair + side. Sums and maxima come as [pair, side].
    """

    def __init__(self, parsed: ParsedCorpus, rows: np.ndarray) -> None:
        self.lexicon, self._tables = parsed.lexicon, parsed.tables
        self.word, lengths = unpack(parsed.encoded[rows.ravel()].tolist())
        self.lengths = lengths.reshape(-1, 2)
        self.starts = np.cumsum(lengths) - lengths
        self.slot = np.repeat(np.arange(len(lengths)), lengths)
        self.role, self.stem = self.trait("role"), self.trait("stem")
        self.partner, self.repeated = self._pair_equal_stems()
        self.missing = self.partner < 0
        self.misspelt = np.zeros_like(self.missing)
        self._pair_compounds()
        self._pair_variants()

    def trait(self, name: str, tokens: np.ndarray | slice = slice(None)) -> np.ndarray:
        return self.lexicon.trait(name)[self.word[tokens]]

    def spelling(self, tokens: np.ndarray | slice) -> list[str]:
        return list(map(self.lexicon.words.__getitem__, self.word[tokens].tolist()))

    def total(self, tokens: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        """The sum of `values`, one for each of `tokens`, or else their count."""
        return np.bincount(self.slot[tokens], values, self.lengths.size).reshape(-1, 2)

    def largest(self, tokens: np.ndarray, values: np.ndarray) -> np.ndarray:
        result = np.zeros(self.lengths.size, values.dtype)
        np.maximum.at(result, self.slot[tokens], values)
        return result.reshape(-1, 2)

    def lacked(self, *stems: str) -> np.ndarray:
        """How often each text has one of these words where the other does not."""
        return self.total(self.missing_tokens[self.place_among(stems, self.missing_tokens) > 0])

    def place_among(self, stems: Sequence[str], tokens: np.ndarray) -> np.ndarray:
        """Which of `stems` each token is, counted from 1; 0 for none."""
        places = np.zeros(len(self.lexicon.stems) + 1, np.uint8)
        places[[self.lexicon.stems.get(stem, -1) for stem in stems]] = np.arange(1, len(stems) + 1)
        return places[self.stem[tokens]]

    def rarity(self, tokens: np.ndarray) -> np.ndarray:
        return self._tables.rarity(self.trait("checksum", tokens))

    @cached_property
    def role_counts(self) -> np.ndarray:
        """[role, pair, side]"""
        return self._by_role(slice(None))

    @cached_property
    def missing_counts(self) -> np.ndarray:
        """[role, pair, side]: the words that the other text lacks."""
        return self._by_role(self.missing_tokens)

    @cached_property
    def missing_tokens(self) -> np.ndarray:
        return np.flatnonzero(self.missing)

    @cached_property
    def shared_stem(self) -> np.ndarray:
        """One stem for a word and its partner, even if one is misspelt; -1 for a word with no partner."""
        stems = self.trait("checksum").astype(np.int64)
        return np.where(self.partner >= 0, np.minimum(stems, stems[self.partner]), -1)

    @cached_property
    def reorderings(self) -> np.ndarray:
        """How often the next shared word comes earlier in the other text."""
        paired = np.flatnonzero(self.partner >= 0)
        return self.total(paired[1:][(np.diff(self.partner[paired]) < 0) & (np.diff(self.slot[paired]) == 0)])

    @cached_property
    def novel(self) -> np.ndarray:
        """The content words that the other text does not have even once."""
        return np.flatnonzero(self.missing & ~self.repeated & (self.role == Role.CONTENT))

    @cached_property
    def shared_ends(self) -> np.ndarray:
        """[pair, 2]: how many words both texts begin with, and how many more they end with."""
        shorter = self.lengths.min(axis=1)
        pair = np.repeat(np.arange(len(shorter)), shorter)
        step = np.arange(len(pair)) - np.repeat(np.cumsum(shorter) - shorter, shorter)
        runs = []
        for origins, direction in ((self.starts, 1), (self.starts + self.lengths.ravel() - 1, -1)):
            ones, others = (self.stem[origins[side::2][pair] + direction * step] for side in (0, 1))
            unequal, run = np.flatnonzero(ones != others), shorter.copy()
            np.minimum.at(run, pair[unequal], step[unequal])
            runs.append(run)
        return np.column_stack([runs[0], np.minimum(runs[1], shorter - runs[0])])

    def across(self, tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Every combination of one of `tokens` on the left with one on the right, the first few of each."""
        counts = self.total(tokens)
        firsts = (np.cumsum(counts) - counts.ravel()).reshape(-1, 2)
        counts = np.minimum(counts, _MOST_COMPARED)
        sizes = counts[:, 0] * counts[:, 1]
        pair = np.repeat(np.arange(len(sizes)), sizes)
        ones, others = np.divmod(np.arange(len(pair)) - np.repeat(np.cumsum(sizes) - sizes, sizes), counts[pair, 1])
        return tokens[firsts[pair, 0] + ones], tokens[firsts[pair, 1] + others]

    def _by_role(self, tokens: np.ndarray | slice) -> np.ndarray:
        keys = self.role[tokens].astype(np.intp) * self.lengths.size + self.slot[tokens]
        return np.bincount(keys, minlength=len(Role) * self.lengths.size).reshape(len(Role), -1, 2)

    def _pair_equal_stems(self) -> tuple[np.ndarray, np.ndarray]:
        """The nth use of a stem on the left pairs with its nth use on the right. Further uses are repeats."""
        size = len(self.word)
        bits = size.bit_length()
        places = np.arange(size)
        keys = np.sort((((self.slot >> 1) * len(self.lexicon.stems) + self.stem) << bits) | places)
        order, stems = keys & ((1 << bits) - 1), keys >> bits
        on_right = self.slot[order] & 1
        turns = np.flatnonzero((stems[1:] == stems[:-1]) & (on_right[1:] > on_right[:-1])) + 1
        partner, shared = np.full(size, -1), np.zeros(size, bool)
        opens = np.diff(stems, prepend=-1) > 0
        run = np.cumsum(opens) - 1
        bounds = np.append(np.flatnonzero(opens), size)
        firsts, lasts = bounds[run[turns]], bounds[run[turns] + 1]
        counts = np.minimum(turns - firsts, lasts - turns)
        step = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
        ones, others = order[np.repeat(firsts, counts) + step], order[np.repeat(turns, counts) + step]
        partner[ones], partner[others] = others, ones
        is_shared = np.zeros(len(bounds), bool)
        is_shared[run[turns]] = True
        shared[order] = is_shared[run]
        return partner, shared & (partner < 0)

    def _pair_compounds(self) -> None:
        """Two words in a row pair with one word that joins them: log in, login."""
        is_word = self.role <= Role.CONTENT
        free = self.missing & is_word
        firsts = np.flatnonzero((free[:-1] | free[1:]) & is_word[:-1] & is_word[1:] & (np.diff(self.slot) == 0))
        firsts = firsts[self.stem[firsts] != self.lexicon.stems.get("a")]  # A theist is no atheist.
        wholes = np.flatnonzero(free & (self.role == Role.CONTENT))
        if not len(wholes):
            return
        joined = self.trait("word_hash", firsts) * self.trait("stem_shift", firsts + 1)
        wanted = (self.slot[firsts] ^ 1) * PRIME + (joined + self.trait("stem_hash", firsts + 1)) % PRIME
        offered = self.slot[wholes] * PRIME + self.trait("stem_hash", wholes)
        order = np.argsort(offered, kind="stable")
        found = order[np.minimum(np.searchsorted(offered[order], wanted), len(order) - 1)]
        hits = offered[found] == wanted
        self.missing[np.concatenate([firsts[hits], firsts[hits] + 1, wholes[found[hits]]])] = False

    def _pair_variants(self) -> None:
        """Typos and foreign inflections. Two words that the encoder knows are never variants."""
        free = np.flatnonzero(self.missing & (self.role <= Role.CONTENT))
        has_unknown = self.total(free[~self.trait("known", free)]).sum(axis=1) > 0
        ones, others = self.across(free[has_unknown[self.slot[free] >> 1]])
        doubtful = ~(self.trait("known", ones) & self.trait("known", others))
        ones, others = ones[doubtful], others[doubtful]
        if not len(ones):
            return
        known = np.stack([self.trait("known", side) for side in (ones, others)])
        counts = np.stack([self._tables.word_count(self.trait("checksum", side)) for side in (ones, others)])
        typo, inflected = variants(
            self.spelling(ones), self.spelling(others), known, known | (counts >= _FAMILIAR_COUNT)
        )
        ones, others, typo = (ones[typo | inflected], others[typo | inflected], (typo & ~inflected)[typo | inflected])
        self.missing[ones] = self.missing[others] = False
        self.misspelt[ones[typo]] = self.misspelt[others[typo]] = True
        alone = (np.bincount(ones)[ones] == 1) & (np.bincount(others)[others] == 1)
        self.partner[ones[alone]], self.partner[others[alone]] = others[alone], ones[alone]
