"""The attention that the engine gives a transformers decoder, in place of the decoder's own.

Each forward pass brings an `AttentionContext`, which holds the earlier keys and values and knows
which of them each new token may attend to.
"""

from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import AttentionInterface

from ravel.models.devices import autocast

_NAME = "ravel"
# Not cuDNN's kernel: it compiles a plan for each new shape, and here few shapes come twice.
_BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class AttentionContext(Protocol):
    def attend(
        self,
        layer: int,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        scale: float,
        window: int | None,
    ) -> Tensor:
        """Store the new keys and values, and attend. [B, heads, T, D] -> [B, heads, T, D]."""


def has_plain_attention(decoder: Any) -> bool:
    """Tell whether a decoder has softmax attention alone: no recurrence, sinks or capped scores."""
    kinds = set(getattr(decoder.config, "layer_types", None) or ())
    return (
        decoder._supports_attention_backend
        and decoder._supports_sdpa
        and not any(isinstance(module, torch.nn.Conv1d) for module in decoder.modules())
        and kinds <= {"full_attention", "sliding_attention"}
        and not getattr(decoder.config, "attn_logit_softcapping", None)
    )


def install_attention(decoder: Any) -> None:
    """Make a decoder ready for `run_decoder`."""
    decoder.config._attn_implementation = _NAME
    decoder.activation_checkpointing_enable()


def run_decoder(
    decoder: Any, context: AttentionContext, *, checkpoint: bool = False, **inputs: Any
) -> Tensor:
    """Run one forward pass, and return the last hidden states. -> [B, T, D].

    With `checkpoint`, each layer is computed again in the backward pass, and keeps no activations.
    """
    for layer in decoder.layers:  # not `train()`, which would switch dropout on as well
        layer.training = checkpoint
    with autocast(decoder.device, decoder.dtype):  # for LoRA's float32 weights
        hidden: Tensor = decoder(**inputs, use_cache=False, context=context).last_hidden_state
    return hidden.to(decoder.dtype)


def grouped_attention(
    query: Tensor, keys: Tensor, values: Tensor, mask: Tensor, scale: float
) -> Tensor:
    """Attend with the heads that share keys folded into the rows, so that no key is copied.

    `mask` is added to the scores, and has a row for each folded row, or one for all.
    """
    folded = query.reshape(*keys.shape[:2], -1, query.shape[-1])
    output = torch.nn.functional.scaled_dot_product_attention(
        folded, keys, values, mask, scale=scale
    )
    return output.reshape(*query.shape[:3], -1)


def _attend(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    _: object,
    *,
    context: AttentionContext,
    scaling: float | None = None,
    sliding_window: int | None = None,
    **__: object,
) -> tuple[Tensor, None]:
    scale = scaling or query.shape[-1] ** -0.5
    with sdpa_kernel(_BACKENDS):
        output = context.attend(module.layer_idx, query, key, value, scale, sliding_window)
    return output.transpose(1, 2), None


AttentionInterface.register(_NAME, _attend)
