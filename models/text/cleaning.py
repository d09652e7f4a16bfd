"""A text reduced to what it says: no mark-up, no boilerplate, exam options in a fixed order.

In a cleaned text a line break parts title from body, and a tab comes before each option.
"""

import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import median

from dupwatch.models.text.folding import fold, fold_characters
from dupwatch.models.text.markup import strip_markup

OPTION = "\t"
OMITTED = "⋯"  # Followed by a checksum, it stands for the middle of a very long text.
_HEAD, _TAIL = 6000, 2000

_NEEDS_CARE = re.compile(r"[\n\r<&*`#\[{~②]|[)\].:](?<=[\s(\[][Bb2].)")
_SENTENCE_END = re.compile(r"(?<=[.!?:。]) ")
_TITLE = re.compile(r"[^\n]{0,200}[^\n,](?=\n\n)")  # A greeting ends in a comma.
_LABEL = re.compile(r"(?<!\S)(?:[(\[]?([A-Ha-h1-8])[)\].:](?=\s)|([①-⑧]))")
_SERIES = ("abcdefgh", "12345678", "①②③④⑤⑥⑦⑧")
_BULLET = re.compile(r"^[-*•] ")
_ANSWER_KEY = re.compile(r"^(?:correct )?(?:answer|ans|key) ?[:.] ?\(?[A-H1-8]\)?\.?$", re.I | re.MULTILINE)
_LONGEST_UNLETTERED_OPTION = 60
_LONGEST_BARE_OPTION = 30  # After a stem that is not plainly a question.

# What a mail program, a help desk or an exam paper puts around a text.
_TICKET_NUMBER = r"(?:(?:ticket|case|issue|request|ref|incident)(?: ?(?:no\.?|id:?))? ?#?|#) ?:? ?[A-Z]{0,6}-?\d+"
_TAG = rf"[\[(](?:{_TICKET_NUMBER}|ext(?:ernal)?)[\])]|\[[A-Z]{{2,10}}-\d+\]"
_WRAPPING = re.compile(
    rf"^\s*(?:(?:(?:re|fwd?|aw|wg|sv|tr|rv|enc|回复|转发)(?:\[\d\])? ?:|{_TAG}|{_TICKET_NUMBER} ?(?::|- ))[-: ]*"
    r"|(?:q(?:uestion)?\.? ?|\()?\d{1,3}[.):] +(?=[^\W\d])(?!.*\s\(?2[.):] ))+"
    rf"|(?<= )(?:{_TAG})(?=\s*$|\n)",
    re.IGNORECASE | re.DOTALL,
)
_FORWARDING = re.compile(
    r"^(?:-{2,} ?(?:forwarded|original) message ?-{2,}|begin forwarded message:)\s*\n"
    r"(?:(?:from|sent|date|subject|to|cc):.*\n)*",
    re.IGNORECASE | re.MULTILINE,
)
_REPLY = re.compile(r"re ?:.*\n\s*[^>\s]", re.IGNORECASE)  # With words of its own, above what it quotes.
_QUOTED_LINE = re.compile(r"^>.*", re.MULTILINE)
_MAY_BE_WRAPPED = re.compile(r"[:\])]|\d[. ]")
_VOWEL_MARKS = re.compile("[\u05b0-\u05bd\u05c1\u05c2\u0640\u064b-\u0652\u0670]")  # Hebrew and Arabic.

_BOILERPLATE_SHARE = 0.02
_BOILERPLATE_TEXTS = 5
_OWN_CHARACTERS = 20
_TEMPLATE_CHARACTERS, _TEMPLATE_SENTENCES = 100, 3
_NEARLY_ALWAYS = 0.8


def clean(text: str, boilerplate: frozenset[int] = frozenset()) -> str:
    bare = _unwrapped(text)
    if boilerplate or _NEEDS_CARE.search(bare):
        stem, options = _split_options(_lines(bare))
        stem = _without(boilerplate, stem) or stem
        body = " ".join(stem[1:])
        title = _unasked(stem[0]) if stem else ""
        cleaned = OPTION.join([f"{title}\n{_unasked(body)}" if body else title, *options])
    else:
        cleaned = _unasked(fold(bare))
    if len(cleaned) > _HEAD + _TAIL:
        cleaned = f"{cleaned[:_HEAD]} {OMITTED}{checksum(cleaned[_HEAD:-_TAIL])} {cleaned[-_TAIL:]}"
    return cleaned or fold(text)


def learn_boilerplate(texts: Sequence[str]) -> frozenset[int]:
    """Checksums of the sentences that many texts carry beside something of their own."""
    documents = [_sentence_lengths(text) for text in texts if "\n" in text or "<" in text or _SENTENCE_END.search(text)]
    counts = Counter(key for document in documents for key in document)
    often = max(_BOILERPLATE_TEXTS, _BOILERPLATE_SHARE * len(texts))
    common = {key for key, count in counts.items() if count >= often}
    # A title that many share, as in an outage, is still their subject. One that most share is a form's.
    titles = Counter(key for text in texts if (title := _TITLE.match(text)) for key in _sentence_lengths(title[0]))
    common -= {key for key, count in titles.items() if counts[key] <= min(2 * count, len(texts) / 2)}
    own_lengths = defaultdict(list)
    for document in documents:
        own = sum(length for key, length in document.items() if key not in common)
        for key in common.intersection(document):
            own_lengths[key].append(own)
    # A sentence that comes with little else is a popular question, not a template.
    common = {key for key in common if median(own_lengths[key]) >= _OWN_CHARACTERS}
    everywhere = {key for key in common if counts[key] >= _NEARLY_ALWAYS * len(texts)}
    return frozenset(everywhere | _in_templates(documents, common))


def _in_templates(documents: list[dict[int, int]], common: set[int]) -> set[int]:
    """A form or a disclaimer is a block of sentences that come together. One alone may be what many people ask."""
    holders, lengths = defaultdict(set), {}
    for place, document in enumerate(documents):
        for key in common.intersection(document):
            holders[key].add(place)
            lengths[key] = document[key]

    def is_template(own: set[int]) -> bool:
        block = [
            key for key, other in holders.items() if len(own & other) >= _NEARLY_ALWAYS * max(len(own), len(other))
        ]
        return len(block) >= _TEMPLATE_SENTENCES or sum(map(lengths.__getitem__, block)) >= _TEMPLATE_CHARACTERS

    return {key for key, own in holders.items() if is_template(own)}


def without_shared_sentences(one: str, other: str) -> tuple[str, str]:
    """Of two cleaned texts, what each has of its own. A shared title stays, and so does a text with nothing else."""
    ones, others = (_SENTENCE_END.split(text.rpartition("\n")[2]) for text in (one, other))
    shared = {sentence for sentence in set(ones).intersection(others) if sentence.count(" ") >= 2}
    rests = [" ".join(part for part in sentences if part not in shared) for sentences in (ones, others)]
    if not shared or not all(rests):
        return one, other
    return one[: one.rfind("\n") + 1] + rests[0], other[: other.rfind("\n") + 1] + rests[1]


def boilerplate_in(text: str, boilerplate: frozenset[int]) -> dict[int, int]:
    """The length of each sentence of the text that is boilerplate, by its checksum."""
    return {key: length for key, length in _sentence_lengths(text).items() if key in boilerplate}


def is_reply(text: str) -> bool:
    return bool(_REPLY.match(text))


def checksum(text: str) -> int:
    return zlib.crc32(text.encode(errors="surrogatepass"))


def _unwrapped(text: str) -> str:
    text = text if text.isascii() else _VOWEL_MARKS.sub("", fold_characters(text))
    if not _MAY_BE_WRAPPED.search(text):
        return text
    if "\n" in text:
        text = _FORWARDING.sub("", _QUOTED_LINE.sub("", text) if is_reply(text) else text)
    return _WRAPPING.sub("", text)


def _lines(text: str) -> list[str]:
    lines = strip_markup(fold_characters(text).replace("\r\n", "\n")).splitlines()
    return [" ".join(words) for line in lines if (words := line.split())]


def _unasked(text: str) -> str:
    return text.rstrip("? ")


def _sentences(line: str) -> list[str]:
    return _SENTENCE_END.split(line)


def _sentence_lengths(text: str) -> dict[int, int]:
    stem, _ = _split_options(_lines(_unwrapped(text)))
    return {_key(sentence): len(sentence) for line in stem for sentence in _sentences(line)}


def _key(sentence: str) -> int:
    return checksum(_unasked(sentence).lower())


def _without(boilerplate: frozenset[int], lines: list[str]) -> list[str]:
    """Empty if too little would be left to judge the text by."""
    if not boilerplate:
        return lines
    kept = [" ".join(part for part in _sentences(line) if _key(part) not in boilerplate) for line in lines]
    return [line for line in kept if line] if sum(map(len, kept)) >= _OWN_CHARACTERS // 2 else []


def _split_options(lines: list[str]) -> tuple[list[str], list[str]]:
    """The stem's lines, and the options without their labels, sorted."""
    stem, options = _labelled_options("\n".join(lines)) or _listed_options(lines)
    return stem, sorted((option.strip(" ,;.?") for option in options), key=str.lower)


def _labelled_options(text: str) -> tuple[list[str], list[str]] | None:
    text = _ANSWER_KEY.sub("", text)
    labels = list(_LABEL.finditer(text))
    names = "".join(label[1] or label[2] for label in labels).lower()
    for series in _SERIES:
        first = names.rfind(series[:2])
        if first < 0 or not series.startswith(names[first:]):
            continue
        run = labels[first:]
        ends = [label.start() for label in run[1:]] + [len(text)]
        options = [text[label.end() : end].strip() for label, end in zip(run, ends, strict=True)]
        options[-1], _, after = options[-1].partition("\n")
        stem = f"{text[: run[0].start()]}\n{after}".splitlines()
        are_steps = series[0] == "1" and max(map(len, options)) > _LONGEST_UNLETTERED_OPTION
        if all(options) and not are_steps:
            return [line.strip() for line in stem if line.strip()], [fold(option) for option in options]
    return None


def _listed_options(lines: list[str]) -> tuple[list[str], list[str]]:
    """Short lines or bullets that follow a question, as when each option is a column of its own."""
    for count, line in enumerate(lines[:3], start=1):
        rest = lines[count:]
        are_short = 2 <= len(rest) <= 8 and max(map(len, rest)) <= _LONGEST_UNLETTERED_OPTION
        are_listed = are_short and all(map(_BULLET.match, rest))
        # Two lines are more often a short body, unless they are single words such as True and False.
        are_enough = len(rest) >= 3 or (line.endswith("?") and not any(" " in option for option in rest))
        are_bare = are_short and are_enough and not any(option.endswith((".", ",", ":")) for option in rest)
        asks = line.endswith(("?", ":")) or (count == 1 and max(map(len, rest), default=0) <= _LONGEST_BARE_OPTION)
        if are_listed or (are_bare and asks):
            return lines[:count], [_BULLET.sub("", option) for option in rest]
    return lines, []
