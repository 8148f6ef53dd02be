"""Writing the drawn set: seeded figures, with no download and no real people."""

import random
from collections.abc import Mapping
from pathlib import Path

from ravel.datasets.drawing import COLOURS, Figure, draw
from ravel.datasets.records import annotation, prepare_folder, write_annotations
from ravel.progress import progress

_CLOTH = [colour for colour in COLOURS if colour != "blonde"]
_SETTINGS = {
    "park": "in a park",
    "street": "on a street",
    "beach": "at the beach",
    "room": "indoors",
}
FORGETTING = 0.1  # the chance that a witness has forgotten any one thing; watches always are


def random_figure(rng: random.Random) -> Figure:
    def pick[T](weights: Mapping[T, float]) -> T:
        return rng.choices(list(weights), list(weights.values()))[0]

    def sometimes(chance: float) -> str | None:
        return rng.choice(_CLOTH) if rng.random() < chance else None

    return Figure(
        top=pick({"t-shirt": 5, "sweater": 3, "jacket": 2}),
        top_colour=rng.choice(_CLOTH),
        pattern=pick({"plain": 7, "striped": 2, "polka dot": 1}),
        lower=pick({"trousers": 5, "shorts": 3, "skirt": 2}),
        lower_colour=pick({"black": 4, "blue": 4, "grey": 2, "brown": 1, "green": 1, "red": 1}),
        hair=pick({"short": 3, "long": 2}),
        hair_colour=pick({"black": 4, "brown": 3, "blonde": 2, "grey": 1}),
        footwear=pick({"shoes": 4, "boots": 1}),
        footwear_colour=pick({"black": 5, "white": 2, "brown": 2, "red": 1}),
        hat=sometimes(0.3),
        scarf=sometimes(0.12),
        backpack=sometimes(0.3),
        handbag=sometimes(0.2),
        umbrella=sometimes(0.06),
        glasses=rng.random() < 0.25,
        beard=rng.random() < 0.1,
        belt=rng.random() < 0.95,
        watch=rng.random() < 0.4,
        dog=rng.random() < 0.04,
        setting=rng.choice(list(_SETTINGS)),
        tone=rng.choice(["#f5d3b5", "#e2b48c", "#c08b5c", "#96623c"]),
    )


def recollections(figure: Figure) -> dict[str, str]:
    """List what can be remembered of a figure, as questions and the sentences that answer them."""

    def optional(verb: str, noun: str, colour: str | bool | None) -> str:
        named = f"{colour} {noun}" if isinstance(colour, str) else noun
        return f"The person is {'' if colour else 'not '}{verb} {_with_article(named)}."

    wearing = "The person is wearing"
    top = _with_article(f"{figure.top_colour} {figure.top}")
    lower = _with_article(f"{figure.lower_colour} {figure.lower}")
    return {
        "What is the person wearing on top?": f"{wearing} {top}.",
        "Does the top have a pattern?": f"The {figure.top} is {figure.pattern}.",
        "What is the person wearing on the legs?": f"{wearing} {lower}.",
        "How does the hair look?": f"The person has {figure.hair} {figure.hair_colour} hair.",
        "What is on the person's feet?": f"{wearing} {figure.footwear_colour} {figure.footwear}.",
        "Is the person wearing a hat?": optional("wearing", "hat", figure.hat),
        "Is there a scarf around the neck?": optional("wearing", "scarf", figure.scarf),
        "Does the person carry a backpack?": optional("carrying", "backpack", figure.backpack),
        "Is there a handbag in either hand?": optional("carrying", "handbag", figure.handbag),
        "Is the person holding an umbrella?": optional("holding", "umbrella", figure.umbrella),
        "Does the person have glasses on?": optional("wearing", "glasses", figure.glasses),
        "Does the person have a beard?": f"The person has {'a' if figure.beard else 'no'} beard.",
        "Can you recall a belt at the waist?": optional("wearing", "belt", figure.belt),
        "Is the person walking a dog?": optional("walking", "dog", figure.dog),
        "Where did you see the person?": f"The person is {_SETTINGS[figure.setting]}.",
    }


def first_description(figure: Figure, rng: random.Random) -> str:
    """Write a figure's first description, which gives one thing that the witness noticed."""
    worn = [f"{figure.top_colour} top", f"{figure.lower_colour} {figure.lower}", figure.top]
    struck = [f"wearing {_with_article(phrase)}" for phrase in worn]
    struck += [f"with {figure.hair} {figure.hair_colour} hair", _SETTINGS[figure.setting]]
    struck += [f"with a {noun}" for noun in ("hat", "backpack", "handbag") if getattr(figure, noun)]
    return f"A person {rng.choice(struck)}."


def write_synthetic(out: Path, identities: int = 300, views: int = 3, seed: int = 0) -> int:
    """Write `identities` test figures and half as many to train on. Returns the picture count."""
    prepare_folder(out, "synthetic")
    counts = {"train": (identities + 1) // 2, "test": identities}
    people = [(split, i) for split, count in counts.items() for i in range(count)]
    annotations, written = [], set()
    with progress("Drawing", len(people)) as advance:
        for identity, (split, i) in enumerate(people):
            rng = random.Random(f"{seed} {split} {i}")
            figure = random_figure(rng)
            pairs = [pair for pair in recollections(figure).items() if rng.random() > FORGETTING]
            texts = (first_description(figure, rng), " ".join(answer for _, answer in pairs))
            for view in range(views):
                name = f"imgs/{split}_{i:04}_{view}.png"
                draw(figure, rng).save(out / name)
                written.add(out / name)
                if split == "train":
                    annotations.append(annotation(split, identity, name, *texts, pairs))
                else:
                    annotations.append(annotation(split, identity, name, *(() if view else texts)))
            advance(1)
    for stale in set((out / "imgs").glob("t*_[0-9][0-9][0-9][0-9]_*.png")) - written:
        stale.unlink()
    write_annotations(out, annotations)
    return len(annotations)


def _with_article(phrase: str) -> str:
    return phrase if phrase.endswith("s") else f"{'an' if phrase[0] in 'aeiou' else 'a'} {phrase}"
