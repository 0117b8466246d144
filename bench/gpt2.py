"""Checks examples/gpt2 against transformers, then races it against eager PyTorch.

Both sides are timed warm, from the prompt's ids to the last of 64 greedy tokens.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
import transformers

from bench.machine import read_rate

TOKENS = 64
MOST_COMPILES = 3
TARGET = 1.2

TIMED_PROMPT = "When the old lighthouse keeper opened the door, he"
PROMPTS = [
    "I",
    "Hello,",
    TIMED_PROMPT,
    (
        "In 1843 the café on Rue de l'Église sold 12,000 croissants — and nobody knew why. "
        "The baker, a quiet man from Lyon, told the newspapers that"
    ),
    " ".join(f"On day {day} the ship sailed {day * 7 % 31} miles." for day in range(1, 61)),
]
TOKENIZER_TEXTS = [
    "I'm sure they've said it's Bob'S 'twas ''ll",
    "  two  spaces\n\n\tand a tab \r\n trailing   ",
    "no\u00a0break\u2003em\u3000wide\u200bzero\x1cfield\x85next",
    "naïve e\u0301 Ångström Ελληνικά русский 日本語のテキスト 한국어",
    "हिन्दी ภาษาไทย العَرَبِيَّة עִברִית",
    "3.14 ٣٤٥ x² ½ Ⅻ ⑦ Ⓐ 1st",
    "👩‍👩‍👧 🇫🇷 𝔘𝔫𝔦 \U0010ffff",
    "one <|endoftext|> two  <|endoftext|><|endoftext|",
]


@dataclass
class Generation:
    """What one process of the example printed."""

    ids: list[int]
    seconds: float
    compiles: int


@dataclass
class Example:
    """The C program."""

    program: Path
    folder: Path
    threads: int

    def call(self, text: str, *options: str, cache: str = "") -> tuple[list[int], str]:
        """Returns the last line of ids, and the standard error."""
        result = subprocess.run(
            [self.program, *options, "--", self.folder, text],
            env=os.environ | ({"JITIND_CACHE": "1", "JITIND_CACHE_DIR": cache} if cache else {}),
            capture_output=True,
            text=True,
            check=False,
        )
        require(result.returncode == 0, f"exit status {result.returncode}: {result.stderr}")
        return [int(word) for word in result.stdout.splitlines()[-1].split()], result.stderr

    def generate(self, prompt: str, cache: str, repeats: int = 1) -> Generation:
        """The time is that of the last repeat."""
        options = [f"--tokens={TOKENS}", f"--threads={self.threads}", f"--repeat={repeats}"]
        ids, report = self.call(prompt, "--ids", *options, cache=cache)
        seconds = re.findall(r"seconds: ([\d.]+)", report)[-1]
        compiles = re.findall(r"compiles: (\d+)", report)[-1]
        return Generation(ids, float(seconds), int(compiles))


class Eager:
    """The same folder in transformers."""

    def __init__(self, folder: Path) -> None:
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self.model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
        # Mapped straight from these checkpoints, weights are misaligned, which could slow PyTorch.
        for parameter in self.model.parameters():
            parameter.data = parameter.data.clone()

    def bytes_read_for_a_token(self) -> int:
        """All the weights but the table of positions. The KV cache is left out."""
        everything = sum(parameter.nbytes for parameter in self.model.parameters())
        return int(everything - self.model.transformer.wpe.weight.nbytes)

    def encode(self, text: str) -> list[int]:
        return list(self.tokenizer(text)["input_ids"])

    def generate(self, prompt: list[int]) -> list[int]:
        ids = torch.tensor([prompt])
        with torch.inference_mode():
            output = self.model.generate(
                ids,
                attention_mask=torch.ones_like(ids),
                max_new_tokens=TOKENS,
                do_sample=False,
                pad_token_id=self.tokenizer.eos_token_id,
            )
        return [int(token) for token in output[0, len(prompt) :]]

    def loop(self, prompt: list[int]) -> list[int]:
        """Decodes with a KV cache and the last position's logits, without generate()'s upkeep."""
        ids = torch.tensor([prompt])
        cache = transformers.DynamicCache(config=self.model.config)
        tokens = []
        with torch.inference_mode():
            for _ in range(TOKENS):
                output = self.model(ids, cache, use_cache=True, logits_to_keep=1)
                ids = output.logits.argmax(-1)
                tokens.append(int(ids))
        return tokens


def require(condition: bool, complaint: str) -> None:
    if not condition:
        sys.exit(f"FAILED: {complaint}")


def check_tokenizer(example: Example, eager: Eager) -> None:
    texts = TOKENIZER_TEXTS + PROMPTS
    for text in texts:
        actual, _ = example.call(text, "--encode")
        expected = eager.encode(text)
        require(actual == expected, f"{text!r} is encoded as {actual}, not {expected}")
    print(f"tokenizer: the same ids for {len(texts)} texts")


def check_generation(example: Example, eager: Eager, prompt: str) -> None:
    ids = eager.encode(prompt)
    expected = eager.generate(ids)
    require(len(expected) == TOKENS, f"the model ends {prompt!r} before {TOKENS} tokens")
    with tempfile.TemporaryDirectory() as cache:
        first = example.generate(prompt, cache)
        second = example.generate(prompt, cache)
    for run in first, second:
        require(run.ids == expected, f"{prompt!r} continues with {run.ids}, not {expected}")
    require(0 < first.compiles <= MOST_COMPILES, f"{first.compiles} compiles")
    require(second.compiles == 0, f"{second.compiles} compiles in a second process")
    print(
        f"prompt of {len(ids):3} tokens: the same {TOKENS} tokens; "
        f"compiles: {first.compiles}, then {second.compiles} in a second process"
    )


def race(example: Example, eager: Eager, rounds: int) -> None:
    prompt = eager.encode(TIMED_PROMPT)
    expected = eager.generate(prompt)

    def time_eager(decode: Callable[[list[int]], list[int]]) -> tuple[list[int], float]:
        start = time.perf_counter()
        return decode(prompt), time.perf_counter() - start

    def time_example(cache: str) -> tuple[list[int], float]:
        run = example.generate(TIMED_PROMPT, cache, repeats=2)
        return run.ids, run.seconds

    with tempfile.TemporaryDirectory() as cache:
        runners: dict[str, Callable[[], tuple[list[int], float]]] = {
            "jitind": lambda: time_example(cache),
            "eager, generate()": lambda: time_eager(eager.generate),
            "eager, lean loop": lambda: time_eager(eager.loop),
        }
        rates: dict[str, list[float]] = {name: [] for name in runners}
        weights, bandwidths = eager.bytes_read_for_a_token(), []
        for _ in range(rounds):
            bandwidths.append(read_rate(weights, example.threads))
            for name, runner in runners.items():
                ids, seconds = runner()
                require(ids == expected, f"{name} gave {ids}, not {expected}")
                rates[name].append(TOKENS / seconds)

    print(f"\ntokens per second, threads: {example.threads}, rounds: {rounds}")
    for name, values in rates.items():
        print(f"  {name:18} best {max(values):6.1f}   median {statistics.median(values):6.1f}")
    ours, *peers = (max(values) for values in rates.values())
    ratio = ours / max(peers)
    verdict = "met" if ratio >= TARGET else "MISSED"
    print(f"jitind over the faster eager: {ratio:.2f}x, target >= {TARGET}x: {verdict}")
    reached, limit = weights * statistics.median(rates["jitind"]), statistics.median(bandwidths)
    print(f"it reads {reached / 1e9:.1f} GB/s: {reached / limit:.0%} of {limit / 1e9:.1f} GB/s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the built examples/gpt2")
    parser.add_argument("folder", type=Path, help="the model")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=7, help="timed runs of each side")
    parser.add_argument("--race-only", action="store_true", help="check only the timed prompt")
    arguments = parser.parse_args()
    if min(arguments.threads, arguments.rounds) < 1:
        parser.error("--threads and --rounds must be positive")

    transformers.logging.disable_progress_bar()
    torch.set_num_threads(arguments.threads)
    example = Example(arguments.program.absolute(), arguments.folder, arguments.threads)
    eager = Eager(arguments.folder)
    if not arguments.race_only:
        check_tokenizer(example, eager)
        for prompt in PROMPTS:
            check_generation(example, eager, prompt)
    race(example, eager, arguments.rounds)


if __name__ == "__main__":
    main()
