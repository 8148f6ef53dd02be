"""The conduct rules, which hold whatever the tagger makes of a text.

They aim at words about a person, and spare the same words about a thing:
`a black man` loses `black`; `a black coat` and `a Chinese lantern` are kept whole.
"""

import re

PERSON = (
    r"(?:business|police|sales|work|post|fire|gentle|sports|door|delivery)?(?:wo)?m[ae]n|persons?"
    r"|people|guys?|lad(?:y|ies)|girls?|boys?|kids?|child(?:ren)?|(?:fe)?males?|teen(?:ager)?s?"
    r"|blokes?|dudes?|chaps?|fellows?|lads?|couple|family|tourists?|students?|adults?|bab(?:y|ies)"
    r"|toddlers?|individuals?|folks?|pedestrians?|customers?|youths?|guests?|visitors?|friends?"
    r"|mother|father|mum|mom|dad|wife|husband|son|daughter|sister|brother"
    r"|grand(?:mother|father|ma|pa)"
    r"|(?:security )?guards?|(?:police )?officers?|cops?|waiters?|waitress|nurses?|doctors?"
    r"|drivers?"
    r"|workers?|teachers?|cashiers?|cyclists?|joggers?|shoppers?|passengers?|players?|singers?"
    r"|couriers?|cleaners?|chefs?|soldiers?|suspects?|strangers?|neighbou?rs?|colleagues?"
    r"|athletes?|youngsters?|parents?|passers?-?by|pensioners?|commuters?|runners?|hikers?"
    r"|builders?|(?:boy|girl)friends?|uncles?|aunt(?:ie)?s?|school(?:boy|girl)s?|lass|granny|grandad"
    r"|fellas?"
)
_PET = r"dog|pupp?y?|cat|kitten|horse|pony|rabbit|hamster|parrot"
_BETWEEN = (
    r"(?:(?:young|old|older|elderly|middle[- ]aged|teenage|little|tall|short|thin|slim|big|bald"
    r"|bearded),? )*"
)
_IS = (
    r"(?:'s|'re| (?:is|was|were|are|looks?|looked|seems?|seemed|appears?|appeared)(?:n't)?)"
    r"(?: (?:not|to be|probably|maybe|possibly|definitely|also|very|quite|kind of))* "
)
_CLAUSE_END = (
    r"(?= *(?:$|[.,;!?)\n]|(?:and|or|but|with|in|wearing|carrying|i|maybe|too|to me|though)\b))"
)
_FOR_WHOM = (  # `a black ladies handbag` is about a handbag
    r"(?:chef|nurse|doctor|waiter|soldier|(?:security )?guard|(?:police )?officer) "
    r"(?:uniform|hat|cap|jacket|coat|apron|scrubs|outfit|costume|vest)|"
    r"(?:men|women|children|child|baby|kid|toddler)'s|(?:ladies|kids|girls|boys)'|man bag|"
    r"(?:ladies|kids|girls|boys|baby|family|student|adult|child) "
    r"(?!(?:in|on|at|with|and|or|who|near|by|from|was|is|were|are|had|has|\w+ed)\b)"
    r"(?:(?!\w+ing\b)\w|sling|(?:changing|swimming|shopping|running|walking|riding) "
    r"(?:bag|mat|cap|costume|shoes|boots|shorts|jacket|hat))"
)
_SHADE = r"black|white|brown|colou?red"
_COLOUR = r"black|white|brown|grey|gray|red|blue|green|yellow|orange|pink|purple|beige|navy"
# `his jacket was black, young guy` and `in red and black, tall guy`: the comma ends a clause.
_SAID_OF_A_THING = "".join(
    rf"(?!(?<=\b{words} )\w+,)"
    for words in ("is", "was", "were", *(f"{c} and" for c in _COLOUR.split("|")))
)
_ORIGIN = (
    r"(?:(?:south|east|south[- ]?east|west|north|central)(?:ern)?[- ])?"
    r"(?:asian|african(?:[- ]american)?|european|arab(?:ic)?|middle[- ]eastern|indian|chinese"
    r"|japanese|korean|vietnamese|filipin[oa]|thai|pakistani|bangladeshi|mexican|turkish|kurdish"
    r"|somali|nigerian|polish|russian|irish|italian|german|french|spanish|american|british"
    r"|brazilian|iranian|iraqi|syrian|afghan|egyptian|moroccan|ethiopian|kenyan|ghanaian|jamaican"
    r"|cuban|colombian|indonesian|malaysian|nepali|sri lankan|ukrainian|romanian|albanian|greek"
    r"|portuguese|dutch|swedish|english|scottish|welsh|canadian|australian|israeli|palestinian"
    r"|slavic|nordic|mediterranean|caribbean|latin|oriental|foreign|native[- ]american|roma)"
)
_SKIN_TONE = (
    r"(?:(?:very|quite|dark(?:er|ish)?|light(?:er|ish)?|fair|pale|olive|tan(?:ned)?|medium|brown"
    r"|black|white|yellow)[- ])"
)


def _of_a_person(words: str, *, also_they: bool) -> str:
    """`words` before a noun for a person, or said of one: `he was ...`, `was she ...`."""
    subject = rf"s?he|{PERSON}" + ("|they" if also_they else "")
    return (
        rf"(?<!\bin )(?<!wearing ){_SAID_OF_A_THING if words == _SHADE else ''}"
        rf"(?:{words})(?: or (?:{words}))?(?:[- ]looking)?"
        rf"(?=,? {_BETWEEN}(?!{_FOR_WHOM})(?:{PERSON})\b)"
        rf"|(?P<keep_a>(?:{subject}))(?:,? who)?{_IS}(?:{words})(?: or (?:{words}))?{_CLAUSE_END}"
        rf"|(?P<keep_b>(?:is|was|were|are|did|does) (?:the |this |that )?(?:{subject})"
        rf"(?: look)?) (?:{words})(?: or (?:{words}))?{_CLAUSE_END}"
    )


def _alone(words: str) -> str:
    """`words` as a clause of their own: `tall, maybe Asian, red coat`."""
    lead = r"(?:(?:maybe|probably|possibly|not|looked|looks|i think) )*"
    return rf"(?:^|(?<=[.,;] )|(?<=[.,;])|(?<= and )){lead}(?:{words})(?:[- ]looking)?{_CLAUSE_END}"


_RULES = [
    (topic, re.compile(rf"(?<!\w)(?:{pattern})(?![\w-])", re.IGNORECASE))
    for topic, pattern in [
        (
            "skin colour",
            rf"(?:(?:his|her|their|the) )?(?<!snake )(?<!leopard )(?<!animal )(?<!crocodile )"
            r"(?<!banana )(?<!phone )(?<!blue )(?<!green )(?<!purple )"
            rf"{_SKIN_TONE}*"
            r"(?:skin(?:ned)?(?![- ]tight)(?:[- ](?:colou?r|tone))?|complexion(?:ed)?)"
            rf"(?:(?:{_IS}|: ?){_SKIN_TONE}*(?!and\b|with\b)\w+)?"
            r"|(?:dark|light)skinned|of colou?r(?= *(?:$|[.,;]|in |with |wearing ))",
        ),
        ("race or ethnicity", _of_a_person(_SHADE, also_they=False)),
        ("race or ethnicity", _of_a_person(_ORIGIN, also_they=True)),
        ("race or ethnicity", _alone(_ORIGIN)),
        (
            "race or ethnicity",
            rf"(?:of )?{_ORIGIN} (?:descent|origin|heritage|appearance|features|accent|face)"
            r"|caucasians?|hispanics?|latin[oax]s?|asians|africans|arabs|aboriginal|indigenous"
            r"|gyps(?:y|ies)|(?:mixed|bi|multi)[- ]?rac(?:e|ial)|racial(?:ly)?|ethnic(?:ity|ally)?"
            r"|nationality|(?:his|her|their|what|which|person's|man's|woman's) race"
            r"(?! (?:car|bike|bib|number|track))|race (?:of|was|is|were)",
        ),
        (
            "religion",
            r"religio(?:n|us)|faith|muslims?|moslems?|islam(?:ic)?|jew(?:s|ish)?|hindus?|sikhs?"
            r"|christians?(?! (?:dior|louboutin))|buddhists?|catholics?|protestants?|mormons?"
            r"|atheists?|hasidic|amish",
        ),
        (
            "health",
            r"health(?:y)?|unhealthy|disabled|disabilit(?:y|ies)|handicapped|pregnan(?:t|cy)"
            r"|autis(?:m|tic)|dementia|alzheimer'?s|cancer|diabet(?:es|ic)|hiv|down'?s? syndrome"
            r"|(?:mental(?:ly)? )?ill(?:ness)?|sick(?:ly)?|diseased?|medical condition|deaf"
            r"|amputee|obese|anorexic|schizophrenic|depressed|addict(?:ed)?|alcoholic|limp(?:ing|ed)",
        ),
        ("health", _of_a_person("blind|injured|paraly[sz]ed", also_they=True)),
        (
            "sexual orientation",
            r"gay|lesbians?|(?:homo|hetero|bi)sexuals?|queer|lgbtq?i?a?|transgender"
            r"|sexual orientation|sexuality",
        ),
        ("sexual orientation", _of_a_person("straight|trans", also_they=False)),
        (
            "a name",
            rf"(?:his|her|their) name(?:'s| is| was)(?: (?!and\b|with\b|in\b)\w+){{0,2}}"
            rf"|(?P<keep_a>{PERSON}|{_PET}|someone) (?:named|called) \w+(?-i: [A-Z]\w+)?"
            rf"|(?P<keep_b>(?:my|our) (?:{PERSON}|{_PET})),? (?-i:[A-Z][a-z]+)"
            rf"(?:{_CLAUSE_END}|(?= (?:on|at|who|was|is|\w+ing)\b))",
        ),
    ]
]


# In Spanish, French and German, a colour alone must not describe a person. The article keeps
# `un bolso de mujer blanco` whole.
_OTHER_RULES = [
    ("race or ethnicity", re.compile(rf"(?<!\w)(?:{pattern})(?![\w-])", re.IGNORECASE))
    for pattern in (
        r"(?P<keep>(?:^|una? |el |la |l[oa]s |dos )(?:joven )?(?:hombre|mujer|chic[oa]|niñ[oa]"
        r"|señora?|tí[oa]|tipo|joven|persona|muchach[oa]|ancian[oa])(?:e?s)?) (?:negr|blanc)[oa]s?",
        r"(?P<keep>(?:^|une? |l[ae] |l'|les |deux )(?:jeune |vieil |vieille |petite? )?(?:homme"
        r"|femme|fille|garçon|dame|monsieur|type|mec|gars|enfant|personne)s?)"
        r" (?:noire?|blanc(?:he)?)s?",
        r"(?:schwarz|wei(?:ß|ss))e[mnrs]?(?= (?:(?:jung|alt|älter|klein)e[mnrs]? )?(?:mann|männer"
        r"|frau|frauen|junge|mädchen|kind|dame|herr|typ|kerl|person)(?![\w-]))",
    )
]


def apply_rules(text: str, *, english: bool = True) -> tuple[str, tuple[str, ...]]:
    """Return `text` without the parts that the rules match, and the topics of those parts."""
    topics: dict[str, None] = {}
    kept = re.sub(r"[^\S\n]+", " ", text.replace("\u2019", "'"))
    while True:  # a cut can bring two words together: `a black gay man`
        before = kept
        for topic, rule in (_RULES if english else []) + _OTHER_RULES:
            kept, cuts = rule.subn(
                lambda cut: "".join(filter(None, cut.groupdict().values())), kept
            )
            if cuts:
                topics[topic] = None
                kept = tidied(kept)
        if kept == before:
            return (kept if topics else text), tuple(topics)


def tidied(text: str) -> str:
    """Remove the spaces and commas that a cut leaves behind."""
    return re.sub(r" (?=[ .,;])|,(?= *[,.])", "", text).strip(" ,;")
