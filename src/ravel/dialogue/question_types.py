"""The paper's lexical classifier of questions (appendix B), matching whole words."""

import re

LOCAL_OPEN, YES_NO = "local open", "yes/no"

_ATTRIBUTE = (
    r"cloth(?:ing|es)|outfit|top|shirt|jacket|coat|sleeve|pants|trousers|shorts|skirt|dress|shoe"
    r"|footwear|bag|backpack|handbag|hair|hairstyle|hat|accessor(?:y|ies)|glasses|posture|pose"
    r"|environment|setting|background"
)
_RULES = {  # the first that matches decides
    "multiple choice": r"(?<![\w(])\(?[a-e]\)",
    YES_NO: r"^(?:is|are|was|were|does|do|did|has|have|had)\b",
    "broad open": r"\b(any (additional|other) details|anything else|distinguishing features"
    r"|appearance or (surroundings|location)|more details about the person)\b",
    LOCAL_OPEN: rf"^(what|which|where|how)\b|\b(describe|provide|tell)\b.*\b({_ATTRIBUTE})(e?s)?\b",
    "other": "",
}
TYPES = tuple(_RULES)


def question_type(question: str) -> str:
    """Classify a question as the first of `TYPES` whose pattern it matches."""
    text = " ".join(question.lower().split())
    return next(name for name, rule in _RULES.items() if re.search(rule, text))
