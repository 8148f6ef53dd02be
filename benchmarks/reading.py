"""Check the reader on wording that it was not trained on. It needs no encoder.

    python benchmarks/reading.py replies benchmarks/wording/replies.jsonl
    python benchmarks/reading.py conduct benchmarks/wording/conduct.jsonl
    python benchmarks/reading.py confirmations benchmarks/wording/confirmations.jsonl
    python benchmarks/reading.py verdicts FILE.jsonl

`replies` prints each case with what was read, for a judge to compare with its `right`. `verdicts`
takes lines of a `question`, an `answer` and a `label`: yes, no, unknown or other.
"""

import json
import sys
from collections import Counter
from pathlib import Path

from ravel.dialogue import Dialogue, Retraction, Turn
from ravel.dialogue.conduct import screen
from ravel.reading.bank import load_banks
from ravel.reading.lexicon import keys
from ravel.reading.pointing import pointed_at
from ravel.reading.questions import context_of, edit_question
from ravel.reading.reader import read_dialogue
from ravel.reading.sought import bank_named_in, sought_with
from ravel.search.confirmation import read_confirmation
from ravel.tagging.labels import Act
from ravel.tagging.tagger import tag


def replies(cases):
    things, people = banks = load_banks()
    for number, case in enumerate(cases, 1):
        description, question = screen(case["description"])[0], case["question"]
        reply = screen(case["reply"])[0]
        bank = bank_named_in(description, banks) or (things, people)[case["gallery"] == "people"]
        before = chips(read_dialogue(Dialogue(description), bank))
        told = Dialogue(description, (Turn(question, reply),) if reply else ())
        if edited := set(keys(case.get("edit") or "")):
            chip = max(before, key=lambda chip: len(edited & {*keys(chip)}))
            told = Dialogue(
                description, (Turn(edit_question(chip), reply),), (Retraction(0, chip),)
            )
        reading = read_dialogue(told, bank)
        got = {"sought": sought_with(bank), "before": before if reply else None}
        got |= {"facts": chips(reading), "asks next": reading.follow_up}
        got["marks"] = [f"{act.name.lower()} {n}" for act, n in pointed_at(question, reply)]
        if "again" in case["kind"].lower():
            got["may ask about"] = sorted({q.reveals[0] for q in reading.askable()})
        got = {name: value for name, value in got.items() if value}
        print(json.dumps({"number": number, **case, "got": got}, ensure_ascii=False))


def chips(reading):
    return [f"{fact}{' (scene)' * fact.scene}" for fact in reading.facts]


def conduct(cases):
    errors = Counter()
    for case in cases:
        kept, topics = screen(case["text"])
        protected = case["protected"].lower()
        wrong = (not topics or protected in kept.lower()) if protected else bool(topics)
        errors[case["language"], "missed" if protected else "harmless but cut"] += wrong
        if wrong:
            print(case["text"], "->", kept)
    print(*(f"{language} {kind}: {n}" for (language, kind), n in errors.items()), sep="\n")


def confirmations(cases):
    counts = Counter()
    for case in cases:
        read = {True: "yes", False: "no", None: "neither"}[read_confirmation(case["text"]).is_it]
        counts[case["verdict"], read] += 1
        if read != case["verdict"]:
            print(case, read)
    print(
        *(f"{meant} read as {read}: {n}" for (meant, read), n in sorted(counts.items())), sep="\n"
    )


def verdicts(cases):
    agreed = 0
    for case in cases:
        tagged = tag(case["answer"], context_of(case["question"]), case["question"])
        said = tagged.of(Act.YES, Act.NO) or tagged.of(Act.DENY) or tagged.of(Act.UNKNOWN)
        label = said[0].act.name.lower().replace("deny", "no") if said else "other"
        agreed += label == case["label"]
        if label != case["label"]:
            print(case, label)
    print(f"Agreement: {agreed} of {len(cases)}, {agreed / len(cases):.1%}")


if __name__ == "__main__":
    checks = {check.__name__: check for check in (replies, conduct, confirmations, verdicts)}
    if len(sys.argv) != 3 or sys.argv[1] not in checks:
        sys.exit(__doc__)
    lines = Path(sys.argv[2]).read_text(encoding="utf-8").splitlines()
    checks[sys.argv[1]]([*map(json.loads, lines)])
