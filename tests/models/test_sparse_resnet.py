import pytest
import torch
from transformers import ResNetConfig, ResNetModel

from ravel.models.sparse_resnet import Activations, SparseResNet


@pytest.fixture
def resnet():
    torch.manual_seed(0)
    config = ResNetConfig(embedding_size=4, hidden_sizes=[16, 20, 24, 28], depths=[2, 1, 2, 2])
    model = ResNetModel(config).eval().requires_grad_(False)
    for layer in model.modules():
        if hasattr(layer, "convolution"):
            layer.convolution.bias = torch.nn.Parameter(torch.rand(len(layer.convolution.weight)))
            layer.normalization = torch.nn.Identity()
    return model.requires_grad_(False)


def test_a_new_picture_of_any_size_gives_the_plain_features(resnet):
    sparse, kept = SparseResNet(resnet), Activations()
    for number, size in enumerate([(64, 96), (64, 96), (67, 45), (66, 47), (33, 130), (9, 9)]):
        pixels = torch.rand(1, 3, *size) + number
        torch.testing.assert_close(sparse(pixels, kept), resnet(pixels)[0], atol=1e-3, rtol=1e-3)


def test_a_change_is_followed_and_noise_is_not(resnet):
    sparse, kept, pixels = SparseResNet(resnet), Activations(), torch.rand(1, 3, 320, 320)
    before = sparse(pixels, kept).clone()
    assert torch.equal(sparse(pixels + 0.1 * torch.rand_like(pixels), kept), before)
    pixels[..., 100:150, 40:70] += 3
    after, plain = sparse(pixels, kept), resnet(pixels)[0]
    assert (after - plain).norm() < 0.25 * (before - plain).norm()
