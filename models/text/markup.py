"""HTML, Markdown and Jira mark-up taken off a text, leaving `a < b`, `C#` and `2*3` alone."""

import html
import re

_BLOCKS = "p div br hr li ul ol h1 h2 h3 h4 h5 h6 pre blockquote table thead tbody tr td th html head body"
_INLINE = "a b i u s em strong span font code tt kbd sub sup small center mark del ins img meta"
_BLOCK_TAGS = frozenset(_BLOCKS.split())
_TAGS = _BLOCK_TAGS | frozenset(_INLINE.split())
_NEVER_CLOSED = frozenset({"br", "hr", "img", "meta"})

_IS_HTML = re.compile(r"</\w+>|<br ?/?>|<img\s|<!--", re.IGNORECASE)
_HIDDEN = re.compile(r"<!--(?:(?!<!--).)*?-->|<(style|script)\b[^<>]*>[^<]*</\1>", re.IGNORECASE | re.DOTALL)
_TAG = re.compile(r"<(/?)(\w++)((?:\s[^<>]*+)?)/?>")
_SOURCE = re.compile(r"""\bsrc=["']?([^\s"']+)""")
_ENTITY = re.compile(r"&#?\w{1,8};")

_MARKDOWN = [
    (re.compile(r"!\[([^\[\]\n]*+)\]\(([^()\s]*+)\)"), r"\1 \2"),
    (re.compile(r"(?<![\w\]])\[([^\[\]\n]++)\]\((?:https?:|/|#)[^()\s]*+\)"), r"\1"),
    (re.compile(r"^[ \t]*+(?:```\w*+[ \t]*$|#{1,6} |(?:> )++|[-*_=|: ]{3,}+$)", re.MULTILINE), ""),
    (re.compile(r"(?<![\w*)])(\*{1,3}|~~)(?=[^\W_])([^*~\n]++)(?<=\S)\1(?![\w*(])"), r"\2"),
    (re.compile(r"(?<!`)`++([^`\n]++)`++"), r"\1"),
    (re.compile(r"\{(?:code|noformat|quote|color|panel)(?::[^{}\n]*+)?\}"), " "),
]
_MARKS = {
    "emphasis": re.compile(
        r"<(?:u|b|i|em|strong|mark|ins|del)>([^<>]{1,100})</|(?<![\w*])\*{1,3}([^\W_][^*\n]{0,100})(?<=\S)\*"
        r"|\{\{c\d+::([^{}:]{1,100})"
    ),
    "link": re.compile(r"""(?:\]\(|<a\s[^<>]{0,200}?href=["'])(?:https?://)?([^\s"'()<>]{1,500}?)/?["')]"""),
    "empty tag": re.compile(r"(?<= )<(\w+)></\1>"),
}


def strip_markup(text: str) -> str:
    if _IS_HTML.search(text):
        text = _strip_tags(_HIDDEN.sub(" ", text))
    text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    for pattern, replacement in _MARKDOWN:
        text = pattern.sub(replacement, text)
    return text


def _strip_tags(text: str) -> str:
    # A tag that is never closed is being talked about: "How do I centre a <div>?"
    closed = _NEVER_CLOSED | {name.lower() for slash, name, _ in _TAG.findall(text) if slash}
    markup = closed & _TAGS

    def replacement(tag: re.Match[str]) -> str:
        name, opens = tag[2].lower(), not tag[1]
        if name not in markup:
            return tag[0]
        if name == "img":  # Two questions about different pictures are different questions.
            return " {} ".format(" ".join(_SOURCE.findall(tag[3])))
        if opens and name == "sup":
            return "^"
        if opens and name == "li":
            return "\n- "
        return "\n" if name in _BLOCK_TAGS else ""

    return _TAG.sub(replacement, text)


def marked_parts(text: str) -> dict[str, set[str]]:
    """What the mark-up that `strip_markup` removes may have been asking about, by kind."""
    found = {kind: {"".join(parts).strip().lower() for parts in marks.findall(text)} for kind, marks in _MARKS.items()}
    return {kind: parts for kind, parts in found.items() if parts}
