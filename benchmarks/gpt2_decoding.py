"""Greedy decoding of distilgpt2 beside the transformers library: the same tokens, and tokens per second.

Needs torch, transformers and the `gpt2` extra.
"""

import sys
import time
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM

import jitgraph as jg

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
from gpt2 import REPOSITORY, pretrained  # noqa: E402

PROMPT, COUNT, ROUNDS = "The best way to learn a programming language is", 64, 5

model, tokenizer = pretrained()
prompt, end = tokenizer.encode(PROMPT).ids, tokenizer.token_to_id("<|endoftext|>")
compiled, reference = jg.to_static(model.generate, full_graph=True), AutoModelForCausalLM.from_pretrained(REPOSITORY)
options = {"max_new_tokens": COUNT, "do_sample": False, "pad_token_id": end}
engines = {
    "jitgraph": lambda: compiled(jg.to_tensor(prompt), jg.to_tensor(COUNT), end).tolist(),
    "transformers": lambda: reference.generate(torch.tensor([prompt]), **options)[0].tolist(),
}
tokens = {name: generate() for name, generate in engines.items()}
assert tokens["jitgraph"] == tokens["transformers"], tokens
best = dict.fromkeys(engines, float("inf"))
for _ in range(ROUNDS):
    for name, generate in engines.items():
        time.sleep(0.3)  # until the other engine's threads stop spinning
        start = time.perf_counter()
        generate()
        best[name] = min(best[name], time.perf_counter() - start)
made = len(tokens["jitgraph"]) - len(prompt)
print(
    f"the same {made} tokens; " + ", ".join(f"{name} {made / seconds:.0f} tokens/s" for name, seconds in best.items())
)
