"""Stand-ins that need no download: a bag-of-words encoder and tiny random models."""

import re
import string

import numpy as np
from PIL import Image

from ravel.dialogue import Dialogue, Items, Loop, Turn, derive_seed
from ravel.models.encoders.text_cache import TextVectors
from ravel.reading.bank import load_banks
from ravel.roles import Resources, Role

DIMENSIONS = 768
BANKS = load_banks()
OBJECTS, PEOPLE = BANKS
_IGNORED = {"a", "an", "and", "with", "wearing", "in", "of", "photo", "no", "not"}


def unit(vectors):
    return (vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)).astype(np.float32)


def _direction(key):
    """Random, but for the first axis, which only pictures have."""
    return np.r_[0, np.random.default_rng(derive_seed(key)).standard_normal(DIMENSIONS - 1)]


class WordEncoder:
    """Like a real encoder, it reads `no hat` as `hat`, and only the first 64 words."""

    batch_size = 8

    def __init__(self, name="words"):
        self.name = self.fingerprint = name
        self.images, self.texts = 0, []

    def encode_texts(self, texts):
        self.texts += texts
        bags = (set(re.findall(r"\w+", text.lower())[:64]) - _IGNORED for text in texts)
        return unit(np.array([sum(map(_direction, sorted(bag)), _direction("")) for bag in bags]))

    def encode_images(self, images):
        self.images += len(images)
        return unit(np.array([_direction(image.getpixel((0, 0))) for image in images]))


def resources(captions, banks=BANKS):
    """A gallery whose pictures are their own captions, at about a real encoder's cosines."""
    encoder = WordEncoder()
    vectors = unit(0.25 * encoder.encode_texts(list(captions)) + np.eye(DIMENSIONS)[0])
    return Resources(Items(list(captions), vectors), TextVectors(encoder), banks)


def loop(captions, ranker="evidence", questioner="planner", banks=BANKS):
    given = resources(captions, banks)
    roles = Role("ranker", ranker), Role("questioner", questioner)
    return Loop(given.items, *(role.build(given) for role in roles))


def dialogue(description, *texts):
    return Dialogue(
        description, tuple(Turn(*pair) for pair in zip(*[iter(texts)] * 2, strict=True))
    )


def paint(path, number):
    """A small picture that no other number gives."""
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (12, 12), (number % 256, number // 256, 99)).save(path, "PNG")
    return path


_TEMPLATE = (
    "{% for m in messages %}<s>{{ m.role }}: {% if m.content is string %}{{ m.content }}{% else %}"
    "{{ m.content[0].text }}{% endif %}</s>{% endfor %}<s>assistant:"
)
_SPECIAL = ["<pad>", "<s>", "<unk>", "</s>", "<image>", "<fake_token_around_image>", "<global-img>"]
_SPECIAL += ["<|vision_start|>", "<|vision_end|>"]
SEEING = ["idefics3", "llava_onevision", "qwen2_vl", "qwen2_5_vl", "qwen3_vl"]
_SIZE = {
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
}


def tiny_model(kind, folder, seed=0, words=()):
    """Its tokens are characters, or these `words`."""
    import tokenizers
    import torch
    import transformers as hf

    tokens = [*_SPECIAL, *(words or string.printable[:95]), "\n"]
    vocabulary = {token: i for i, token in enumerate(tokens)}
    core = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, [], unk_token="<unk>"))
    if words:
        core.model = tokenizers.models.WordLevel(vocabulary, "<unk>")
        core.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    core.decoder = tokenizers.decoders.Fuse()
    core.add_special_tokens(_SPECIAL)
    core.post_processor = tokenizers.processors.TemplateProcessing("$A </s>", None, [("</s>", 3)])
    tokenizer = hf.PreTrainedTokenizerFast(
        tokenizer_object=core, pad_token="<pad>", eos_token="</s>", chat_template=_TEMPLATE
    )
    text = {**_SIZE, "vocab_size": len(vocabulary), "pad_token_id": 0, "bos_token_id": 1}
    text |= {"eos_token_id": 3}
    talker = {**text, "num_key_value_heads": 1, "initializer_range": 0.3}
    vision = {**_SIZE, "image_size": 32, "patch_size": 8}
    torch.manual_seed(seed)
    if kind in ("clip", "siglip"):
        config = hf.AutoConfig.for_model(kind, text_config=text, vision_config=vision)
        config.projection_dim = 32 if words else 512
        model = hf.AutoModel.from_config(config)
        square = {"height": 32, "width": 32}
        if kind == "clip":
            hf.CLIPImageProcessorPil(size={"shortest_edge": 32}, crop_size=square).save_pretrained(
                folder
            )
        else:
            hf.SiglipImageProcessorPil(size=square).save_pretrained(folder)
    elif kind in ("qwen2", "gemma2", "gemma3_text"):
        gemma = {"sliding_window": 6, "head_dim": 16, "final_logit_softcapping": 2.0}
        config = hf.AutoConfig.for_model(kind, **talker, **(gemma if kind != "qwen2" else {}))
        model = hf.AutoModelForCausalLM.from_config(config)
    elif kind.endswith("_vl"):
        rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 3, 3]}
        tower = {"depth": 2, "num_heads": 2, "patch_size": 4, "hidden_size": 32}
        tower |= {
            "qwen2_vl": {"embed_dim": 32},
            "qwen2_5_vl": {"out_hidden_size": 32, "intermediate_size": 32, "window_size": 16},
            "qwen3_vl": {"out_hidden_size": 32, "deepstack_visual_indexes": [0]},
        }[kind]
        config = hf.AutoConfig.for_model(
            kind,
            text_config={**talker, "head_dim": 16, "rope_parameters": rope},
            vision_config=tower,
            image_token_id=4,
            vision_start_token_id=7,
            vision_end_token_id=8,
        )
        model = hf.AutoModelForImageTextToText.from_config(config)
        hf.Qwen2VLImageProcessorPil(patch_size=4).save_pretrained(folder)
    else:
        llava = kind == "llava_onevision"
        config = hf.AutoConfig.for_model(
            kind,
            text_config={**talker, "model_type": "qwen2" if llava else "llama"},
            vision_config={**vision, **({"model_type": "siglip_vision_model"} if llava else {})},
            **({"image_token_index": 4} if llava else {"image_token_id": 4, "pad_token_id": 0}),
        )
        model = hf.AutoModelForImageTextToText.from_config(config)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


class Chatty:
    """A witness for a random model's babble: each question draws some sentence of the memory."""

    def answer(self, memories, questions):
        told = [memory.text.replace(". ", ".\n").splitlines() for memory in memories]
        return [s[derive_seed(q) % len(s)] for s, q in zip(told, questions, strict=True)]
