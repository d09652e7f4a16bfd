"""Whether an English encoder knows a text, decided from that text alone."""

import re
from collections.abc import Sequence

# SYLLABIC is Korean, Chinese and Japanese, where paraphrases share fewer n-grams than in an alphabet.
ENGLISH, DOUBTFUL, FOREIGN, SYLLABIC, WORDLESS = range(5)
TEXTS_LOOKED_AT, _CHARACTERS_LOOKED_AT = 2_000, 1_000

# Function words that other languages do not share.
_ENGLISH = frozenset(
    "the what how why which when where who does can should would and with you your this that "
    "from it not be have there about".split()
)
_LESS_SURELY_ENGLISH = frozenset("is are do did my of to for in on at a i".split())
# Those of German, French, Spanish, Portuguese, Italian, Dutch, Scandinavian, Polish, Turkish, Indonesian.
_FOREIGN = frozenset(
    "der die das ein eine einen einem ich wie ist sind und nicht kann mein meine meinen meinem mit für "
    "von zu warum wo wann welche den dem im auf gibt es sich bei nach wird wer le la les un une des du "
    "je est et pas mon mes pour que quel quelle pourquoi dans avec sur ne au el los las una cómo qué "
    "por para mi puedo cuál dónde se del en de como não uma meu minha posso qual il di che non mio mia "
    "perché della sono het een ik hoe mijn niet wat waarom van hur jag och att inte hvordan jeg ikke "
    "jak nie się czy jest nasıl bir ve için nedir bagaimana cara saya yang apa tidak".split()
)
_LATIN_WORD = re.compile("[a-zß-öø-ɏḀ-ỿ]+")
_SYLLABLE = re.compile("[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3]")
_OTHER_LETTER = re.compile(r"[^\W\d_a-zª-ɏḀ-ỿ⁰-₟]")


def language_of(lowered: str, known_words: frozenset[str]) -> int:
    has_english = not _ENGLISH.isdisjoint(lowered.split())
    if has_english and lowered.isascii():
        return ENGLISH
    words = _LATIN_WORD.findall(lowered)
    other_letters = 0 if lowered.isascii() else len(_OTHER_LETTER.findall(lowered))
    latin_letters = sum(map(len, words))
    if other_letters > (latin_letters if has_english else max(latin_letters / 5, bool(words))):
        return SYLLABIC if _SYLLABLE.search(lowered) else FOREIGN
    if not words:
        return WORDLESS
    foreign = len(_FOREIGN.intersection(words))
    accented = sum(not word.isascii() for word in words)
    if (has_english and foreign < 3) or len(_LESS_SURELY_ENGLISH.intersection(words)) > foreign + accented:
        return ENGLISH
    unknown = sum(word not in known_words and word not in _FOREIGN for word in words) / len(words)
    if foreign >= max(1, len(words) / 10) and (unknown >= 0.3 or (foreign >= 2 and unknown > 0.1) or foreign >= 3):
        return FOREIGN
    return DOUBTFUL if unknown > (0.6 if lowered.isascii() else 0.4) else ENGLISH


def is_foreign(text: str, known_words: frozenset[str]) -> bool:
    return language_of(text[:_CHARACTERS_LOOKED_AT].lower(), known_words) in (FOREIGN, SYLLABIC)


def are_mostly_foreign(texts: Sequence[str], known_words: frozenset[str]) -> bool:
    looked_at = texts[:TEXTS_LOOKED_AT]
    return 2 * sum(is_foreign(text, known_words) for text in looked_at) > len(looked_at)
