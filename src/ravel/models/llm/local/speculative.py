"""Speculative decoding, with drafts from the n-grams of earlier replies.

A pass through the model costs nearly as much for one token as for twenty. So likely continuations
go into the prefix cache along with each sampled token, and where the sample follows one, a pass is
saved. What is sampled does not depend on the drafts.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from cachetools import LRUCache
from torch import Tensor

from ravel.models.llm.local.prefix_cache import PrefixCache

_CONTEXT, _REMEMBERED, _LONGEST = 3, 50_000, 12
_PASS = 24  # what a pass costs by itself, in tokens
_LEAST_PROBABILITY = 0.15


class NgramDrafter:
    """Counts which token has followed each n-gram, and drafts continuations from that."""

    def __init__(self, ends: Collection[int]) -> None:
        self._ends = ends
        self._followers: LRUCache[tuple[int, ...], Counter[int]] = LRUCache(_REMEMBERED)

    def learn(self, reply: Sequence[int]) -> None:
        """Count the reply's last token."""
        self._followers.setdefault(tuple(reply[-1 - _CONTEXT : -1]), Counter())[reply[-1]] += 1

    def draft(self, cache: PrefixCache, node: int, reply: Sequence[int], least: float) -> None:
        """Add after a reply's last node each continuation of at least this probability."""
        waiting = [(node, tuple(reply[-_CONTEXT:]), 1.0, 0)]
        for parent, context, probability, depth in waiting:
            followers = self._followers.get(context, Counter())
            for token, count in followers.most_common(3):
                likely = probability * count / (followers.total() + 0.5)
                if likely >= least and token not in self._ends and depth < _LONGEST:
                    (child,) = cache.add([token], parent)
                    waiting.append((child, (*context, token)[-_CONTEXT:], likely, depth + 1))


class SpeculativeDecoding:
    """Decodes within the prefix cache, where replies that start alike share their work."""

    def __init__(self, cache: PrefixCache, starts: Sequence[int], drafter: NgramDrafter) -> None:
        self._cache, self._starts, self._drafter = cache, starts, drafter

    def step(self, replies: Mapping[int, Sequence[int]]) -> tuple[Tensor, dict[int, int]]:
        cache, starts = self._cache, self._starts
        ready = {
            row: node
            for row in replies
            if (node := cache.find(replies[row], starts[row])) is not None
        }
        if not (ready and any(replies.values())):
            # The more replies share a pass, the less a draft can save.
            count = len({(starts[row], *reply) for row, reply in replies.items()})
            least = max(count / (count + _PASS), _LEAST_PROBABILITY)
            for row, reply in replies.items():
                ready[row] = (starts[row], *cache.add(reply, starts[row]))[-1]
                self._drafter.draft(cache, ready[row], reply, least)
        places = {node: place for place, node in enumerate(dict.fromkeys(ready.values()))}
        return cache.hidden([*places]), {row: places[node] for row, node in ready.items()}
