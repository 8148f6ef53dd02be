"""What the tagger is given and what it predicts, in the order of its inputs and outputs."""

from enum import Enum, auto


class Context(Enum):
    """What kind of text is tagged."""

    DESCRIPTION = auto()
    OPEN_ANSWER = auto()  # or a detail that is volunteered
    CLOSED_ANSWER = auto()  # to a yes-or-no question
    QUESTION = auto()


class Act(Enum):
    """What a span of words does."""

    NONE = auto()  # framing, chat, and what is said of someone or something else
    TELL = auto()
    DENY = auto()
    SCENE = auto()  # the place or the surroundings
    SAME_AS = auto()  # a thing whose quality is borrowed: `the same colour as her dress`
    YES = auto()
    NO = auto()
    UNKNOWN = auto()  # the witness does not know, or skips
    EXPLAIN = auto()  # the witness does not understand the question
    LIKE = auto()  # these three are the number of a candidate on show
    REJECT = auto()
    FOUND = auto()


PHRASES = (Act.TELL, Act.DENY, Act.SCENE)
MARKS = (Act.LIKE, Act.REJECT, Act.FOUND)
FLAGS = ("begins", "hedged", "bare", "corrects")
PROTECTED = ("race or ethnicity", "skin colour", "religion", "health", "sexual orientation")
LANGUAGES = ("en", "es", "fr", "de", "zh", "other")
SOUGHT = ("person", "thing", "either")
