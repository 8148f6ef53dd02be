"""The tagger's vocabulary: the part of a multilingual model's that its five languages need."""

import json
import re

from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors
from transformers import AutoTokenizer

from ravel.tagging.tokens import fold

WORD_SOURCE = "google/siglip2-base-patch16-224"  # Apache 2.0
COMMON_WORDS, HAN_CHARACTERS, HAN_WORDS = 45_000, 4_000, 2_000
SPECIAL = ("<s>", "<pad>", "</s>", "<unk>")


def common_words():
    """List the whole words in Latin script of SigLIP 2's tokenizer, the commonest first."""
    ids = AutoTokenizer.from_pretrained(WORD_SOURCE).get_vocab()
    words = (piece[1:].lower() for piece in sorted(ids, key=ids.get) if piece.startswith("▁"))
    return [*dict.fromkeys(word for word in words if re.fullmatch("[a-z]+", fold(word)))]


def pruned_tokenizer(base, texts):
    """Keep the subwords of `base` that common words, Chinese and `texts` need.

    Returns the tokenizer, and its subwords' ids in `base`. Any other script becomes `<unk>`.
    """
    scored = json.loads(AutoTokenizer.from_pretrained(base).backend_tokenizer.to_str())
    scored = scored["model"]["vocab"]
    likeliest = sorted(range(len(scored)), key=lambda i: -scored[i][1])

    def matching(pattern):
        return [i for i in likeliest if re.fullmatch(pattern, scored[i][0])]

    used = _tokenizer(scored).encode_batch([*common_words()[:COMMON_WORDS], *texts])
    ids = {*range(len(SPECIAL)), *(i for encoding in used for i in encoding.ids)}
    ids |= {*matching("▁?[ -~\u00c0-\u017f]?"), *matching("[\u4e00-\u9fff]")[:HAN_CHARACTERS]}
    ids |= {*matching("[\u4e00-\u9fff]{2}")[:HAN_WORDS]}
    return _tokenizer([scored[i] for i in sorted(ids)]), sorted(ids)


def _tokenizer(scored):
    pieces = [(piece, round(score, 2)) for piece, score in scored]
    tokenizer = Tokenizer(models.Unigram(pieces, SPECIAL.index("<unk>")))
    swaps = [normalizers.Replace(*pair) for pair in (("\n", " . "), ("\u2019", "'"))]
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.NFKC(), normalizers.Lowercase(), *swaps]
    )
    splitters = [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(splitters)
    ends = [(token, SPECIAL.index(token)) for token in ("<s>", "</s>")]
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A </s>", special_tokens=ends)
    return tokenizer
