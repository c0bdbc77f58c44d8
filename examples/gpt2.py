"""distilgpt2, with the whole greedy decoding loop and its growing KV cache in one native call.

Downloads distilbert/distilgpt2 (350 MB) from huggingface.co; that needs the `gpt2` extra. `--tiny` uses random weights.
"""

import argparse
import time

import jitgraph as jg
from jitgraph import nn

REPOSITORY = "distilbert/distilgpt2"


class Block(nn.Layer):
    """Attributes are named as in the published checkpoint."""

    def __init__(self, width, heads):
        super().__init__()
        self.heads, self.head_width = heads, width // heads
        self.ln_1, self.ln_2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attn = nn.LayerDict({"c_attn": nn.Linear(width, 3 * width), "c_proj": nn.Linear(width, width)})
        self.mlp = nn.LayerDict({"c_fc": nn.Linear(width, 4 * width), "c_proj": nn.Linear(4 * width, width)})

    def forward(self, x, positions, cache):
        """`cache` is [earlier tokens, keys or values, heads, head width]."""
        projected = self.attn["c_attn"](self.ln_1(x)).reshape([-1, 3, self.heads, self.head_width])
        cache = jg.concat([cache, projected[:, 1:]])
        scores = projected[:, 0].transpose([1, 0, 2]) @ cache[:, 0].transpose([1, 2, 0]) * self.head_width**-0.5
        scores = scores.masked_fill(jg.arange(cache.shape[0]) > positions[:, None], float("-inf"))
        mixed = nn.functional.softmax(scores) @ cache[:, 1].transpose([1, 0, 2])
        x = x + self.attn["c_proj"](mixed.transpose([1, 0, 2]).flatten(1))
        return x + self.mlp["c_proj"](nn.functional.gelu(self.mlp["c_fc"](self.ln_2(x)), approximate=True)), cache


class GPT2(nn.Layer):
    def __init__(self, vocabulary=50257, context=1024, width=768, heads=12, layers=6):
        super().__init__()
        self.wte, self.wpe = nn.Embedding(vocabulary, width), nn.Embedding(context, width)
        self.h = nn.LayerList([Block(width, heads) for _ in range(layers)])
        self.ln_f = nn.LayerNorm(width)

    def forward(self, tokens, caches):
        """The most likely next token, and the caches with `tokens` added."""
        positions = jg.arange(tokens.shape[0]) + caches[0].shape[0]
        x, grown = self.wte(tokens) + self.wpe(positions), []
        for block, cache in zip(self.h, caches):
            x, cache = block(x, positions, cache)
            grown.append(cache)
        return (self.wte.weight @ self.ln_f(x[-1])).argmax().reshape([1]), grown

    @jg.no_grad()
    def generate(self, tokens, count, end):
        """`tokens`, followed by `count` more or by as many as it takes to reach `end`."""
        length = tokens.shape[0] + count
        token, caches = self(tokens, [jg.zeros([0, 2, block.heads, block.head_width]) for block in self.h])
        tokens = jg.concat([tokens, token])
        while tokens.shape[0] < length and token != end:
            token, caches = self(token, caches)
            tokens = jg.concat([tokens, token])
        return tokens


def pretrained():
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    model, weights = GPT2(), jg.load(hf_hub_download(REPOSITORY, "model.safetensors"))
    model.set_state_dict({name: weights[f"transformer.{name}"] for name in model.state_dict()})
    return model, Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))


def timed(generate, prompt, count, end):
    start = time.perf_counter()
    tokens = generate(prompt, jg.to_tensor(count), end).tolist()
    return tokens, (len(tokens) - len(prompt)) / (time.perf_counter() - start)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prompt", default="The best way to learn a programming language is")
    parser.add_argument("--tokens", type=int, default=64, help="how many to generate")
    parser.add_argument("--tiny", action="store_true", help="a small random model, with no download")
    args = parser.parse_args()

    jg.seed(0)
    model, tokenizer = (GPT2(vocabulary=97, width=32, heads=4, layers=2), None) if args.tiny else pretrained()
    prompt = jg.to_tensor(tokenizer.encode(args.prompt).ids if tokenizer else [3, 1, 4, 1, 5])
    end = tokenizer.token_to_id("<|endoftext|>") if tokenizer else -1

    generate = jg.to_static(model.generate, full_graph=True)
    timed(generate, prompt, 2, end)  # compiles
    calls = jg.jit.stats().native_calls
    tokens, speed = timed(generate, prompt, args.tokens, end)
    eager_tokens, eager_speed = timed(model.generate, prompt, args.tokens, end)
    print(tokenizer.decode(tokens) if tokenizer else tokens)
    print(f"{speed:.0f} tokens/s compiled, {eager_speed:.0f} tokens/s eager")
    assert tokens == eager_tokens
    assert jg.jit.stats().native_calls == calls + 1


if __name__ == "__main__":
    main()
