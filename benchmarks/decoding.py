"""Time decoding after 32 prompts that share nothing, beside transformers' `generate`.

python benchmarks/decoding.py [MODEL]
"""

import sys

from gpu import unshared_decoding

from ravel.models.llm.local.engine import Engine

if __name__ == "__main__":
    model = sys.argv[1] if sys.argv[1:] else "HuggingFaceTB/SmolLM2-135M-Instruct"
    unshared_decoding(Engine(model), length=64, tokens=32)
