"""A linear layer for decoding on a CPU, where for few rows W x' is up to twice as quick as x W'."""

import torch
from torch import Tensor, nn

_FEW_ROWS = 64


class CpuLinear(nn.Linear):
    """Computes what `plain` does, with the same weight."""

    def __init__(self, plain: nn.Linear) -> None:
        super().__init__(plain.in_features, plain.out_features, bias=False, device="meta")
        self.weight = plain.weight

    def forward(self, input: Tensor) -> Tensor:
        if torch.is_grad_enabled() or not 1 < input.shape[:-1].numel() <= _FEW_ROWS:
            return super().forward(input)
        rows = input.flatten(0, -2).contiguous()
        return (self.weight @ rows.T).T.contiguous().view(*input.shape[:-1], -1)


def use_cpu_linear(model: nn.Module) -> None:
    """Replace each of a model's linear layers that is on the CPU and has no bias."""
    for name, module in list(model.named_modules()):
        if type(module) is nn.Linear and module.bias is None and module.weight.is_cpu:
            model.set_submodule(name, CpuLinear(module))
