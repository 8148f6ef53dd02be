"""The paper's three models with random weights, for timing where nothing can be downloaded.

The architectures and sizes are the published ones. The tokenizer gives one token to each word.
"""

import re

import tokenizers
import torch
import transformers as hf

SPECIAL = ["<pad>", "<s>", "<unk>", "</s>", "<image>"]
TEMPLATE = (
    "{% for m in messages %}<s>{{ m.role }}: {% if m.content is string %}{{ m.content }}{% else %}"
    "{{ m.content[0].text }}{% endif %}</s>{% endfor %}<s>assistant:"
)
IDS = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 3}
QWEN_7B = {"width": 3584, "mlp": 18944, "layers": 28, "heads": 28}
SIGLIP_SO400M = {"width": 1152, "mlp": 4304, "layers": 26, "heads": 16}
CLIP_TEXT = {"width": 512, "mlp": 2048, "layers": 12, "heads": 8}
CLIP_VISION = {"width": 768, "mlp": 3072, "layers": 12, "heads": 12}
TINY = {"width": 32, "mlp": 32, "layers": 2, "heads": 4}


def write_models(folder, text, device, tiny=False):
    """Write the retriever, the questioner and the witness. Their vocabularies cover `text`."""

    hf.logging.disable_progress_bar()

    def sized(shape, **more):
        width, mlp, layers, heads = (TINY if tiny else shape).values()
        sizes = {"hidden_size": width, "intermediate_size": mlp, "num_hidden_layers": layers}
        return sizes | {"num_attention_heads": heads} | more

    def write(name, auto_class, kind, words, dtype, **config):
        torch.manual_seed(0)
        with device:
            model = auto_class.from_config(hf.AutoConfig.for_model(kind, **config), dtype=dtype)
        model.save_pretrained(folder / name)
        _tokenizer(text, words).save_pretrained(folder / name)

    clip_words, qwen_words = (2000, 2000) if tiny else (49_408, 152_064)
    qwen = sized(QWEN_7B, num_key_value_heads=4, vocab_size=qwen_words, **IDS)
    write(
        *("retriever", hf.AutoModel, "clip", clip_words, torch.float32),
        text_config=sized(CLIP_TEXT, vocab_size=clip_words, **IDS),
        vision_config=sized(CLIP_VISION, patch_size=16),
    )
    hf.CLIPImageProcessorPil().save_pretrained(folder / "retriever")
    write("witness", hf.AutoModelForCausalLM, "qwen2", qwen_words, torch.bfloat16, **qwen)
    tower = sized(SIGLIP_SO400M, image_size=384, patch_size=14, vision_use_head=False)
    write(
        *("questioner", hf.AutoModelForImageTextToText, "llava_onevision", qwen_words),
        torch.bfloat16,
        text_config={"model_type": "qwen2", **qwen},
        vision_config={"model_type": "siglip_vision_model", **tower},
        image_token_index=SPECIAL.index("<image>"),
    )


def _tokenizer(text, size):
    words = [*SPECIAL, *sorted(set(re.findall(r"[a-zA-Z]+|[^\w\s]+", text + text.lower())))]
    words += [f"w{number}" for number in range(len(words), size)]
    vocabulary = {word: number for number, word in enumerate(words)}
    core = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "<unk>"))
    core.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    core.add_special_tokens(SPECIAL)
    core.post_processor = tokenizers.processors.TemplateProcessing("$A </s>", None, [("</s>", 3)])
    return hf.PreTrainedTokenizerFast(
        tokenizer_object=core, pad_token="<pad>", eos_token="</s>", chat_template=TEMPLATE
    )
