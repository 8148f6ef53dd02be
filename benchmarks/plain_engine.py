"""The peer of Ravel's engine: transformers' own attention and `generate`, on padded batches.

It repeats the prompt for each reply. It shares the weights, the picture features and the rule for
gradient checkpointing with the engine, so only the language model's passes differ.
"""

from contextlib import contextmanager
from unittest import mock

import torch
from torch.nn.utils.rnn import pad_sequence

from ravel.models.devices import autocast
from ravel.models.llm.local.attention import install_attention
from ravel.models.llm.local.engine import Engine
from ravel.models.llm.local.prefix_cache import needs_checkpointing


@contextmanager
def plain(*engines):
    """Make these engines sample and score the plain way."""
    for engine in engines:
        engine.decoder.config._attn_implementation = "sdpa"
    with mock.patch.multiple(Engine, generate=_generate, log_probs=_log_probs):
        yield
    for engine in engines:
        install_attention(engine.decoder)


@torch.no_grad()
def _generate(engine, _cache, prompts, _seeds, sampling, may_be_empty=False):
    embeddings, mask = _padded(engine, prompts)
    with _forward_pass(engine.decoder, checkpoint=False):
        ids = engine.model.generate(
            inputs_embeds=embeddings,
            attention_mask=mask,
            max_new_tokens=sampling.max_tokens,
            do_sample=True,
            temperature=float(sampling.temperature),
            top_p=sampling.top_p,
            top_k=0,
        )
    return ids.tolist()


def _log_probs(engine, _cache, prompts, replies, temperature=1):
    sequences = [[*prompt, *reply[:-1]] for prompt, reply in zip(prompts, replies, strict=True)]
    embeddings, mask = _padded(engine, sequences)
    with _forward_pass(engine.decoder, needs_checkpointing(engine.decoder, mask.numel())):
        hidden = engine.decoder(inputs_embeds=embeddings, attention_mask=mask, use_cache=False)[0]
        logits = engine.model.get_output_embeddings()(hidden[:, -max(map(len, replies)) :])
    rows = zip((logits.float() / temperature).log_softmax(dim=-1), replies, strict=True)
    picked = [row[range(-len(reply), 0), reply] for row, reply in rows]
    return pad_sequence(picked, batch_first=True)


def _padded(engine, sequences):
    """Embed sequences and pad them on the left. Returns the embeddings and the attention mask."""
    rows = []
    for tokens in sequences:
        cache = engine.new_cache()
        cache.add(tokens)
        rows.append(cache.inputs(range(len(cache)))["inputs_embeds"][0])
    ones = [row.new_ones(len(row), dtype=torch.long) for row in rows]
    return (pad_sequence(each, batch_first=True, padding_side="left") for each in (rows, ones))


def _forward_pass(decoder, checkpoint):
    for layer in decoder.layers:
        layer.training = checkpoint
    return autocast(decoder.device, decoder.dtype)
