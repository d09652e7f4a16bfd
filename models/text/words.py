"""Rules that cut a text into words, and say what part each plays. The lists are closed classes of grammar."""

import re
from enum import IntEnum

from dupwatch.models.text.cleaning import OMITTED


class Role(IntEnum):
    LIGHT = 0  # Articles, pronouns, auxiliaries, courtesies: they change the wording, seldom the question.
    ASKING = 1
    CONTENT = 2
    NUMBER = 3
    SYMBOL = 4
    NEGATION = 5


COORDINATORS = frozenset("and or vs versus nor und oder et ou y o 和 与 或 と และ หรือ".split())
_LIGHT = COORDINATORS | frozenset(
    "a an the some any this that these those there here it its i me my mine myself we us our you your "
    "yourself they them their he him his she her someone somebody anyone anybody something anything am is "
    "are was were be been being do does did done doing have has had having can could may might will would "
    "shall should must able of in on at to from for with by about as into if so but than then also "
    "between way ways just yet still such really actually exactly ever very what which whether please pls "
    "kindly thanks thank hi hello hey "
    # Other languages, less those that are also English words (die, man, pour).
    "der das dem des ein eine einen einem ich mir mich mein meine meinen meinem ist sind "
    "kann können wie bitte zu im auf für mit von es hallo danke denn le la les un une je "
    "de du est puis peux mes el las una mi mis puedo я мне мой моего как пожалуйста 的 了 吗 "
    "呢 我 请 该 は が を の か 좀 ครับ ค่ะ คะ".split()
)
_ASKING = frozenset("how why when where who whom whose".split())
_NEGATIONS = frozenset(
    "not no never none neither nothing nobody without unable non except nicht kein keine keinen keinem nie "
    "ohne pas jamais sans nunca sin não sem niet geen inte ikke не нет без 안 못 不 没 沒 無 无 未 非 "
    "ない ません なく ไม่ لا ليس لم لن غير بدون نه نیست نہیں לא אין בלי नहीं मत না இல்லை δεν δε μην χωρίς değil yok "
    "tidak bukan belum không chưa nem nincs ні немає няма".split()
)
_KOREAN_NEGATION = re.compile("않|없|아[닌니닐닙냐]|^못[하해했]|^안[되돼됩됐될된]|^마[라세십]?$|말[아고자]")
_CONTRACTED = "do does did is are was were has have had could should would must need".split()
_EXPANSIONS = {f"{verb}n{mark}t": f"{verb} not" for verb in _CONTRACTED for mark in ("'", "")} | {
    "can't": "can not",
    "cant": "can not",
    "cannot": "can not",
    "won't": "will not",
    "wont": "will not",
    "unable": "not able",
    "im": "i am",
    "whats": "what is",
    "&": "and",
}
_CLITICS = {"s": "is", "m": "am", "re": "are", "ve": "have", "ll": "will", "d": "would"}

_UNITS = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen"
_NUMERALS = (
    {word: value for value, word in enumerate(f"{_UNITS} sixteen seventeen eighteen nineteen".split())}
    | {word: 10 * tens for tens, word in enumerate("twenty thirty forty fifty sixty seventy eighty ninety".split(), 2)}
    | {"hundred": 100, "thousand": 1000, "million": 10**6, "billion": 10**9}
)
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth".split()
_NUMBER_WORDS = {word: str(value) for word, value in _NUMERALS.items()} | {
    word: str(value) for value, word in enumerate(_ORDINALS, 1)
}
_SYMBOL_WORDS = {"percent": "%", "plus": "+", "minus": "-", "dollar": "$", "dollars": "$", "×": "*", "÷": "/", "−": "-"}
_NUMERAL = "|".join(_NUMERALS)
_NUMERAL_RUN = re.compile(rf"\b(?:{_NUMERAL}|\d{{1,3}})(?:[ -](?:{_NUMERAL}))+\b", re.IGNORECASE | re.ASCII)
_TENS = re.compile("ty(?<=[nrfxhe]ty)[ -]")

_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0981-\u0dff"
_LETTERS = rf"(?:[^\W\d_{_UNSPACED}²³¹¼-¾⁰-₟]|[{_MARKS}])+"
_TOKEN = re.compile(
    rf"{OMITTED}\d+|(?<![^\s(=])-?\.?\d+(?:[.,:]\d+)*(?:st|nd|rd|th|k\b)?|\d+(?:[.,:]\d+)*"
    rf"|ない|ません|なく|ไม่|ครับ|ค่ะ|และ|หรือ|[เ-ไ]?[ก-ฮ][ะ-ฺ็-๎]*|[{_UNSPACED}]|{_LETTERS}(?:'[A-Za-z]{{1,2}}\b)?"
    r"|!=|&&|\(\)|\[\]|\{\}|(?<=\w\w)[-/](?=[^\W\d]{2})()|\S"
)
_PROSE_MARKS = frozenset(".,;:?!'\"_`´“”„«»‘–—…•·¿¡。、「」『』《》؟،।\ufe0f\u200c\u200d\u200e\u200f\u202a\u202c\xad")
_FORMULA_MARKS = frozenset("-/()[]{}")
_FORMULA = re.compile(r"[-+*/^=<>](?:(?<=[\d)].)|(?<=[\d)] .)|(?<=\b[a-z].)|(?<=\b[a-z] .)) ?(?:[\d(]|[a-z]\b)")
_FIRST_PICTURE = "\u2600"  # Emoji stand for words.
_REPEATED_PICTURE = re.compile("([\u2600-\u27bf\U0001f000-\U0001faff])\\1+")
_THOUSANDS = re.compile(r",(?=(?:\d\d,)*\d{3}\b)")
_CASED_UNIT = re.compile(r"m[A-Z][a-z]?|[MG]b")
is_unspaced = re.compile(f"[{_UNSPACED}]").match
has_formula = _FORMULA.search


def chunks_of(text: str) -> list[str]:
    """The pieces between spaces, with numbers in several words as one, and no opening capital."""
    if text.isupper() and len(text) > 12:
        text = text.lower()
    elif not text[1:2].isupper():
        text = text[:1].lower() + text[1:]
    if _TENS.search(text) or "hundred" in text or "thousand" in text or "illion" in text:
        text = _NUMERAL_RUN.sub(_in_digits, text)
    return text.replace(" or not", "").split()


def words_of(chunk: str, in_formula: bool) -> list[str]:
    """Brackets, hyphens and slashes are symbols in a formula, and punctuation elsewhere."""
    bare = chunk.rstrip(",.")
    tokens = [bare] if bare.isascii() and bare.isalpha() else _tokens(chunk, in_formula)
    return [word for token in tokens for word in _expanded(token)]


def role_and_stem(word: str, known_words: frozenset[str]) -> tuple[Role, str]:
    """Words with one stem count as the same word."""
    lowered = word.lower()
    if lowered in _NEGATIONS or (not word.isascii() and _KOREAN_NEGATION.search(word)):
        return Role.NEGATION, "not"
    if lowered in _LIGHT:
        is_name = word.isupper() and word != "I" and len(word) <= 2  # Vitamin A, the US, IT.
        return Role.CONTENT if is_name else Role.LIGHT, "a" if lowered == "an" else lowered
    if lowered in _ASKING:
        return Role.ASKING, lowered
    if lowered in _NUMBER_WORDS:
        return Role.NUMBER, _NUMBER_WORDS[lowered]
    if word.lstrip("-.")[:1].isdecimal():
        return Role.NUMBER, _THOUSANDS.sub("", word).rstrip("stndrh").replace("k", "000")
    if lowered in _SYMBOL_WORDS or not (word[0].isalpha() or word >= _FIRST_PICTURE or is_unspaced(word)):
        return Role.SYMBOL, _SYMBOL_WORDS.get(lowered, word)
    return Role.CONTENT, word if _CASED_UNIT.fullmatch(word) else uninflected(lowered, known_words)


def _tokens(chunk: str, in_formula: bool) -> list[str]:
    return [
        token
        for match in _TOKEN.finditer(_REPEATED_PICTURE.sub(r"\1", chunk.replace("’", "'")))
        if (token := match[0]) not in _PROSE_MARKS or (token == "!" and chunk[: match.start()].isdigit())
        if token not in _FORMULA_MARKS or (in_formula and match[1] is None)
    ]


def _expanded(token: str) -> list[str]:
    if expansion := _EXPANSIONS.get(token.lower()):
        return expansion.split()
    word, _, clitic = token.partition("'")
    if clitic == "s" and word.lower() not in _LIGHT and word.lower() not in _ASKING:
        return [word]
    return [word, _CLITICS[clitic]] if clitic in _CLITICS else [token]


def uninflected(word: str, known_words: frozenset[str]) -> str:
    if word in ("better", "best"):
        return "good"
    if len(word) <= 3:
        return word
    if word.endswith(("ies", "ied")):
        bases = [word[:-3] + "y", word[:-1]]
    elif word.endswith("s") and not word.endswith(("ss", "us", "is")):
        bases = [word[:-1], word.removesuffix("es")]
    elif word.endswith(("ing", "ed")) and len(word) > 4:
        root = word[: -3 if word.endswith("g") else -2]
        ends_short = root[-2:-1] in "aeiou" and root[-3:-2] not in "aeiou"  # hoping, not hopping
        bases = [root + "e", root] if ends_short else [root, root + "e"]
        if root[-1] == root[-2]:  # running and cancelled, but not filled
            bases.insert(len(bases) if root[-1] in "lsfd" else 0, root[:-1])
    else:
        return word
    base = next((base for base in bases if len(base) > 2 and base in known_words), None)
    if base:
        return uninflected(base, known_words) if word.endswith("s") and base != word else base
    return word if word in known_words else word.removesuffix("s")


def _in_digits(run: re.Match[str]) -> str:
    total = group = 0
    for word in re.split("[ -]", run[0].lower()):
        value = _NUMERALS[word] if word in _NUMERALS else int(word)
        if value < 100 or word.isdigit():
            if group % (10 if value < 10 else 100):  # "five twenty" is two numbers.
                return run[0]
            group += value
        elif value == 100:
            group = max(group, 1) * 100
        else:
            total, group = total + max(group, 1) * value, 0
    return str(total + group)
