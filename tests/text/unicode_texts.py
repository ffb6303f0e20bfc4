"""Any Unicode, mixed with the pieces that cuts and edits look for."""

from hypothesis import strategies as st

_TELLING = [
    *"  \n.,;!?—好吃。，ーก'-@<>/",
    "but ",
    " and ",
    "word",
    "It",
    "<br>",
    "http://a.b/c",
    "👨‍👩‍👧",
    "e\u0301",
    "𠀀",
]
TEXTS = st.lists(st.sampled_from(_TELLING) | st.text(max_size=3), max_size=30).map("".join)
PAIRS = TEXTS | st.tuples(TEXTS, TEXTS)
