"""The tagger's vocabulary, and a pretrained vector for each of its commoner words.

The words are the whole words of SigLIP 2's tokenizer, which are roughly in order of frequency. The
vectors come from a multilingual sentence encoder, so a word lies near its translations. Both
models are under the Apache 2.0 licence.
"""

import re

import torch
from transformers import AutoModel, AutoTokenizer

from ravel.batching import batched
from ravel.files import cache_folder
from ravel.tagging.tokens import fold, tokenize

WORD_SOURCE = "google/siglip2-base-patch16-224"
ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
COMMON_WORDS, HAN_CHARACTERS = 30_000, 3_500


def vocabulary(wanted):
    """Return the real words, those with vectors first, and the vectors [words, 384].

    `wanted` texts add their words to those with vectors, if they are real words.
    """
    ids = AutoTokenizer.from_pretrained(WORD_SOURCE).get_vocab()
    pieces = sorted(ids, key=ids.get)
    spellings = {}  # of each folded word, the commonest
    for piece in pieces:
        if piece.startswith("▁") and re.fullmatch("[a-z]+", fold(piece[1:])):
            spellings.setdefault(fold(piece[1:]), piece[1:])
    common = [*spellings][:COMMON_WORDS]
    han = [piece for piece in pieces if re.fullmatch("[\u4e00-\u9fff]", piece)]
    spellings |= {character: character for character in han}
    used = sorted({token.key for text in wanted for token in tokenize(text)} & spellings.keys())
    embedded = [*dict.fromkeys([*common, *han[:HAN_CHARACTERS], *used])]
    vectors = _encoded([spellings[word] for word in embedded])
    vectors -= vectors.mean(dim=0)
    return [*dict.fromkeys([*embedded, *spellings])], vectors / vectors.std()


@torch.no_grad()
def _encoded(words):
    path = cache_folder() / "tagger-word-vectors.pt"
    known = torch.load(path) if path.exists() else {}
    if new := sorted({*words} - known.keys(), key=len):
        tokenizer, model = (
            AutoTokenizer.from_pretrained(ENCODER),
            AutoModel.from_pretrained(ENCODER),
        )
        for batch in batched(new, 512):
            inputs = tokenizer(batch, padding=True, return_tensors="pt")
            states = model(**inputs).last_hidden_state * inputs.attention_mask[..., None]
            known |= zip(batch, torch.nn.functional.normalize(states.sum(dim=1)), strict=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        torch.save(known, path)
    return torch.stack([known[word] for word in words])
