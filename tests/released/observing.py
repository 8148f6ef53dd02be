"""What a user can see of a search, in a form that JSON can hold."""


def observe(search):
    """Describe a search by its facts, marks, filters, next question and whole ranking."""
    return {
        "round": search.round,
        "question": search.question,
        "understood": search.understood,
        "turns": [[turn.question, turn.answer] for turn in search.dialogue.turns],
        "liked": [item.id for item in search.liked],
        "rejected": [item.id for item in search.rejected],
        "candidates": search.candidates,
        "results": [
            {
                name: getattr(result, name)
                for name in ("id", "path", "score", "time", "start", "end")
            }
            | {"box": result.box and [*result.box], "taken": result.taken and str(result.taken)}
            for result in search.results(100)
        ],
    }


def observe_new_searches(gallery):
    """Search for a person and for a thing, with each ranker that needs no language model."""
    seen = {}
    for ranker in ("evidence", "append"):
        for description in ("a man in a green top", "a red bag"):
            search = gallery.search(description, ranker=ranker)
            search.answer("blue shorts, no hat")
            seen[f"{ranker}: {description}"] = observe(search)
    return seen
