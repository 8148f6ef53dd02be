"""Guesses at how a reply goes on, from the replies before it.

A pass through the model costs nearly as much for one token as for twenty. So likely continuations
go into the tree along with each sampled token, and where the sample follows one, a pass is saved.
What is sampled does not depend on the guesses.
"""

from collections import Counter
from collections.abc import Collection, Sequence

from cachetools import LRUCache

from ravel.models.llm.local.prefix_cache import PrefixCache

_CONTEXT, _REMEMBERED, _LONGEST = 3, 50_000, 12
_PASS = 24  # what a pass costs by itself, in tokens
_LEAST_CHANCE = 0.15


class NgramDrafter:
    def __init__(self, ends: Collection[int]) -> None:
        self._ends = ends
        self._followers: LRUCache[tuple[int, ...], Counter[int]] = LRUCache(_REMEMBERED)

    def learn(self, reply: Sequence[int]) -> None:
        """Note the reply's last token."""
        self._followers.setdefault(tuple(reply[-1 - _CONTEXT : -1]), Counter())[reply[-1]] += 1

    def extend(self, tree: PrefixCache, replies: dict[int, list[int]]) -> None:
        """`replies` are by their last node. The more of them share a pass, the less is guessed."""
        least = max(len(replies) / (len(replies) + _PASS), _LEAST_CHANCE)
        waiting = [(node, tuple(reply[-_CONTEXT:]), 1.0, 0) for node, reply in replies.items()]
        for node, context, chance, depth in waiting:
            followers = self._followers.get(context, Counter())
            for token, count in followers.most_common(3):
                likely = chance * count / (followers.total() + 0.5)
                if likely >= least and token not in self._ends and depth < _LONGEST:
                    (child,) = tree.add([token], node)
                    waiting.append((child, (*context, token)[-_CONTEXT:], likely, depth + 1))
