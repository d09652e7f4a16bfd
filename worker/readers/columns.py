"""Recognises columns by their usual names."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from dupwatch.worker.config.errors import Refused
from dupwatch.worker.config.options import ReadOptions


def plain(name: str) -> str:
    """`Issue ID`, `issue_id` and `issueId` are one name."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def _names(words: str) -> frozenset[str]:
    return frozenset(words.split())


# Where a role has several sets, the first that is present decides.
IDS = (
    _names("id"),
    _names("key issuekey"),
    _names("itemid issueid ticketid questionid qid postid bugid caseid docid documentid recordid"),
    _names("uuid guid number ticketnumber issuenumber casenumber"),
)
CREATED = (
    _names("createdat created createdon createddate createdtime datecreated creationdate creationtime"),
    _names("opened openedat postedat askedat submittedat"),
)
TITLES = _names("title summary subject headline shortdescription questiontitle")
TEXTS = _names("text question questiontext itemtext stem query sentence prompt")
BODIES = _names("body description details content message questionbody")
OPTION = re.compile(r"options|choices|(option|choice)([a-j]|\d\d?)")
TEXT_PAIRS = [
    (stem + first, stem + second)
    for stem in ("question", "text", "sentence", "title", "q")
    for first, second in ("12", "ab", ("left", "right"))
] + [("lefttext", "righttext"), ("left", "right")]
ID_PAIRS = [(stem + first, stem + second) for stem in ("qid", "id", "itemid") for first, second in ("12", "ab")] + [
    ("leftid", "rightid")
]
DUPLICATE_OF = _names("duplicateof duplicateofid duplicateid dupeof dupof")
LABELS = (_names("isduplicate isdup"), _names("label duplicate same match verdict correct confirmed"))
PAIR_SIDES = frozenset(name for pair in TEXT_PAIRS + ID_PAIRS for name in pair)
KNOWN = PAIR_SIDES.union(*IDS, *CREATED, *LABELS, TITLES, TEXTS, BODIES, DUPLICATE_OF, {"scope"})
OTHERS_ID = re.compile(r"(user|author|customer|tenant|account|org|course|product|project|category)id")


@dataclass(frozen=True)
class ItemColumns:
    id: int | None
    scope: int | None
    created: int | None
    texts: list[int]


@dataclass(frozen=True)
class PairColumns:
    kind: str
    left: int
    right: int
    label: int | None


def known_names(options: ReadOptions) -> frozenset[str]:
    """The names by which a header row is told from the rows around it."""
    named = (options.id_column, options.scope_column, options.created_column, options.label_column)
    return KNOWN | {plain(name) for name in (*named, options.duplicate_of_column, *options.text_columns) if name}


def item_columns(names: Sequence[str], options: ReadOptions) -> ItemColumns:
    header = _Header(names)
    texts = [header.named(name, "--text-column") for name in options.text_columns]
    for name in (options.id_column, options.scope_column, options.created_column):
        header.reserve(name)
    texts = texts or _usual_texts(header)
    id_column = header.choose(options.id_column, IDS, "--id-column")
    if id_column is None and options.id_column is None and _may_be_id(header, 0):
        raise header.refusal(
            f"{names[0]!r} may hold the items' ids",
            'Name the id column with --id-column, or have ids made with --id-column ""',
        )
    return ItemColumns(
        id_column,
        header.choose(options.scope_column, [{"scope"}], "--scope-column"),
        header.choose(options.created_column, CREATED, "--created-column"),
        texts,
    )


def pair_columns(names: Sequence[str], options: ReadOptions, labelled: bool) -> PairColumns:
    header = _Header(names)
    kind, left, right = _sides(header, options)
    if not labelled:
        return PairColumns(kind, left, right, None)
    label = header.choose(options.label_column, LABELS, "--label-column")
    says_duplicate = options.duplicate_of_column or plain(names[right]) in DUPLICATE_OF
    all_duplicates = options.label_column == "" or (kind == "ids" and (says_duplicate or len(names) == 2))
    if label is None and not all_duplicates:
        raise header.refusal(
            "no column is named is_duplicate or label",
            'Name it with --label-column, or say that every pair is a duplicate with --label-column ""',
        )
    return PairColumns(kind, left, right, label)


def named_column(names: Sequence[str], name: str, option: str) -> int:
    return _Header(names).named(name, option)


class _Header:
    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self.free = {index: plain(name) for index, name in enumerate(names)}

    def refusal(self, problem: str, fix: str) -> Refused:
        listed = ", ".join(repr(name[:40]) for name in self.names[:60])
        return Refused(f"{problem}. The columns are {listed}. {fix}.")

    def among(self, wanted: Collection[str]) -> list[int]:
        return [index for index, name in self.free.items() if name in wanted]

    def reserve(self, name: str | None) -> None:
        for index in self._called(name) if name else []:
            self.free.pop(index, None)

    def named(self, name: str, option: str) -> int:
        found = self._called(name)
        if plain(name) == "truegroup":
            raise Refused("true_group holds the answers of a benchmark, and is never read.")
        if len(found) != 1:
            problem = f"{len(found)} columns are" if found else "no column is"
            raise self.refusal(f"{problem} named {name!r}", f"Give {option} a name that occurs once")
        self.free.pop(found[0], None)
        return found[0]

    def choose(self, name: str | None, usual: Sequence[Collection[str]], option: str) -> int | None:
        if name is not None:
            return self.named(name, option) if name else None
        found = next(filter(None, map(self.among, usual)), [])
        if len(found) > 1:
            raise self.ambiguity(found, option)
        return found[0] if found else None

    def ambiguity(self, found: list[int], option: str) -> Refused:
        rivals = " or ".join(repr(self.names[index]) for index in found)
        return self.refusal(f"it is not clear whether to read {rivals}", f"Choose with {option}")

    def _called(self, name: str) -> list[int]:
        exact = [index for index, other in enumerate(self.names) if other.strip() == name.strip()]
        return exact or [index for index, other in enumerate(self.names) if plain(other) == plain(name)]


def _usual_texts(header: _Header) -> list[int]:
    # Beside a question, a subject is "Biology", not a title.
    titles = TITLES - {"subject"} if header.among(TEXTS - {"text"}) else TITLES
    groups = [header.among(names) for names in (titles, TEXTS, BODIES)]
    found = [index for group in groups for index in group]
    if not found:
        fix = "Name it with --text-column"
        if header.among(PAIR_SIDES):
            fix += "; a file of pairs is for `dupwatch labels import` or `dupwatch score`"
        elif len(header.names) == 1:
            fix += ", or read one item a line, with no header, with --format txt"
        raise header.refusal("no column has a usual name for the text (text, question, title, body)", fix)
    if len(found) > 2 or any(len(group) > 1 for group in groups):
        raise header.ambiguity(found, "--text-column (twice for a title and a body)")
    choices = [index for index, name in header.free.items() if OPTION.fullmatch(name)]
    if not choices and len(header.among(set("abc"))) == 3:
        choices = header.among(set("abcdef"))
    return found + choices


def _may_be_id(header: _Header, index: int) -> bool:
    ends_in_id = re.search(r"[\W_](id|Id|ID)$|[a-z](Id|ID)$", header.names[index].strip())
    return bool(ends_in_id) and index in header.free and not OTHERS_ID.fullmatch(header.free[index])


def _sides(header: _Header, options: ReadOptions) -> tuple[str, int, int]:
    if options.text_columns:
        if len(options.text_columns) != 2:
            raise Refused("pairs need --text-column twice, once for each side.")
        left, right = (header.named(name, "--text-column") for name in options.text_columns)
        return "texts", left, right
    if not options.duplicate_of_column:
        for kind, pairs in (("texts", TEXT_PAIRS), ("ids", ID_PAIRS)):
            for first, second in pairs:
                present = [name for name in (first, second) if header.among({name})]
                # With one text missing, Quora's qid1 and qid2 must not pass for ids of items.
                if len(present) == 2 or (present and first == "question1"):
                    return kind, header.named(first, "--text-column"), header.named(second, "--text-column")
    original = header.choose(options.duplicate_of_column, [DUPLICATE_OF], "--duplicate-of-column")
    item = None if original is None else header.choose(options.id_column, IDS, "--id-column")
    if item is None or original is None:
        raise header.refusal(
            "no columns have the usual names for a pair (question1 and question2, or id and duplicate_of)",
            "Name texts with --text-column twice, or ids with --id-column and --duplicate-of-column",
        )
    return "ids", item, original
