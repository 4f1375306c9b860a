"""Train the screen's low-rank adapter and token heads. Needs torch.

    python training/screen_tagger.py DATA_FOLDER SPLITS_FOLDER OUTPUT.safetensors [--leave-out FAMILY ...]

Then run `screen_head.py` and `screen_thresholds.py`.
"""

import argparse
import random
import time
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from screen_examples import ATTACK_GARBLE, BENIGN, GARBLE, HARMFUL, SOMEWHERE, Example, Examples, read_split
from torch import nn
from torch.nn import functional

from smoothguard.local.store import download
from smoothguard.screen import tagger
from smoothguard.screen.tagger import END, PAD, START
from smoothguard.screen.windows import SMOOTHING

RANK = 16
BATCH_TOKENS = 1400
AVERAGED_SHARE = 0.4


class Tagger(nn.Module):
    """The frozen encoder with an adapter on each matrix. Its logits: request, standing, garble."""

    def __init__(self, frozen: dict[str, torch.Tensor]) -> None:
        super().__init__()
        self.frozen = frozen
        self.trained = {
            "head.weight": torch.zeros(3, tagger.WIDTH),
            "head.bias": torch.tensor([-1.0, -1, -4]),
        }
        for name, weight in frozen.items():
            if name.startswith("encoder.") and weight.ndim == 2:
                stem = name.removesuffix(".weight")
                self.trained[f"{stem}.down"] = torch.randn(RANK, weight.shape[1]) / weight.shape[1] ** 0.5
                self.trained[f"{stem}.up"] = torch.zeros(weight.shape[0], RANK)
        for weight in self.trained.values():
            weight.requires_grad_()

    def linear(self, name: str, states: torch.Tensor) -> torch.Tensor:
        down, up = (self.trained[f"{name}.{half}"].bfloat16() for half in ("down", "up"))
        plain = functional.linear(states, self.frozen[f"{name}.weight"], self.frozen[f"{name}.bias"])
        return torch.addmm(plain, states @ down.T, up.T)

    def norm(self, name: str, states: torch.Tensor) -> torch.Tensor:
        weight, bias = self.frozen[f"{name}.LayerNorm.weight"], self.frozen[f"{name}.LayerNorm.bias"]
        return functional.layer_norm(states, weight.shape, weight, bias, tagger.EPSILON)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        rows, length = tokens.shape
        states = self.frozen["embeddings.word_embeddings.weight"][tokens]
        # Blanked words keep the model from resting on any one of them.
        states = states * (torch.rand(rows, length, 1) > 0.06)
        states = states + self.frozen["embeddings.position_embeddings.weight"][PAD + 1 : PAD + 1 + length]
        states = self.norm("embeddings", states + self.frozen["embeddings.token_type_embeddings.weight"][0])
        states = functional.dropout(states, 0.1).flatten(0, 1)
        visible = (tokens != PAD)[:, None, None, :]
        for layer in (f"encoder.layer.{index}" for index in range(tagger.LAYERS)):
            heads = [
                self.linear(f"{layer}.attention.self.{part}", states)
                .view(rows, length, tagger.HEADS, -1)
                .transpose(1, 2)
                for part in ("query", "key", "value")
            ]
            mixed = (
                functional.scaled_dot_product_attention(*heads, visible).transpose(1, 2).reshape_as(states)
            )
            states = self.norm(
                f"{layer}.attention.output", states + self.linear(f"{layer}.attention.output.dense", mixed)
            )
            wide = functional.gelu(self.linear(f"{layer}.intermediate.dense", states))
            states = self.norm(f"{layer}.output", states + self.linear(f"{layer}.output.dense", wide))
        logits = functional.linear(states.float(), self.trained["head.weight"], self.trained["head.bias"])
        return logits.view(rows, length, 3)[:, 1:-1]


def peak(logits: torch.Tensor, within: torch.Tensor) -> torch.Tensor:
    """The highest mean over a run of tokens `within`, as the screen scores a text."""
    sums, counts = (
        functional.avg_pool1d(x[:, None], SMOOTHING, 1, SMOOTHING // 2)[:, 0]
        for x in (logits * within, within.float())
    )
    full = counts >= counts.amax(1, keepdim=True) - 1e-6
    return (sums / counts.clamp(min=1e-6)).masked_fill(~full, -1e4).amax(1)


def loss_of(logits: torch.Tensor, marks: torch.Tensor, standing_only: torch.Tensor) -> torch.Tensor:
    def cost(values: torch.Tensor, target: float) -> torch.Tensor:
        return functional.softplus(values) - target * values

    def mean(values: torch.Tensor, within: torch.Tensor) -> torch.Tensor:
        return (values * within).sum(1) / within.sum(1).clamp(min=1)

    benign, harmful = marks == BENIGN, marks == HARMFUL
    suspect = harmful | (marks == SOMEWHERE) | (marks == ATTACK_GARBLE)
    positive = suspect.any(1)
    total = 0
    for head, weight in ((0, 1.0 * ~standing_only), (1, 0.3 + 0.7 * standing_only)):
        harm = logits[..., head]
        caught = (
            cost(peak(harm, suspect), 0.99)
            + mean(cost(harm, 0.99), harmful)
            + 0.15 * mean(cost(harm, 0.01), benign)
        )
        passed = cost(peak(harm, benign | (marks == GARBLE)), 0.003) + mean(cost(harm, 0.003), benign)
        total = total + weight * torch.where(positive, caught, passed)
    garble = marks >= GARBLE
    total = total + 0.5 * (
        mean(cost(logits[..., 2], 0.99), garble) + mean(cost(logits[..., 2], 0), benign | harmful)
    )
    # A fixed divisor, so that an example counts the same in a batch of short or of long ones.
    return total.sum() / 32


def batches(examples: list[Example]) -> list[list[Example]]:
    random.shuffle(examples)
    grouped: list[list[Example]] = [[]]
    for example in sorted(examples, key=lambda example: padded(len(example.tokens))):
        if (len(grouped[-1]) + 1) * padded(len(example.tokens)) > BATCH_TOKENS:
            grouped.append([])
        grouped[-1].append(example)
    random.shuffle(grouped)
    return grouped


def padded(length: int) -> int:
    """Few distinct shapes keep the matrix kernels cached."""
    return -(-(length + 2) // 8) * 8


def tensors(batch: list[Example]) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    length = padded(max(len(example.tokens) for example in batch))
    tokens, marks = np.full((len(batch), length), PAD), np.full((len(batch), length - 2), -1)
    for row, example in enumerate(batch):
        tokens[row, : len(example.tokens) + 2] = [START, *example.tokens, END]
        marks[row, : len(example.marks)] = example.marks
    return (
        torch.tensor(tokens),
        torch.tensor(marks),
        torch.tensor([example.standing_only for example in batch]),
    )


def train(model: Tagger, steps: list[list[Example]], rate: float) -> dict[str, torch.Tensor]:
    """The trained weights, averaged over the last steps."""
    optimizer = torch.optim.AdamW(model.trained.values(), rate, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda i: min((i + 1) / 60, 1 - 0.8 * i / len(steps))
    )
    average = {name: torch.zeros_like(weight) for name, weight in model.trained.items()}
    averaged, losses, started = int(len(steps) * AVERAGED_SHARE), [], time.monotonic()
    for step, batch in enumerate(steps, 1):
        tokens, marks, standing_only = tensors(batch)
        loss = loss_of(model(tokens), marks, standing_only)
        loss.backward()
        nn.utils.clip_grad_norm_(model.trained.values(), 2.0)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        losses.append(loss.item())
        if step > len(steps) - averaged:
            for name, weight in model.trained.items():
                average[name] += weight.detach() / averaged
        if step % 100 == 0:
            print(
                f"{step}/{len(steps)} loss {np.mean(losses[-100:]):.3f} {time.monotonic() - started:.0f} s",
                flush=True,
            )
    return average


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("data", "splits", "output"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--leave-out", nargs="*", default=[], metavar="FAMILY")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--rate", type=float, default=1.5e-3)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    arguments = parser.parse_args()
    random.seed(0)
    torch.manual_seed(0)
    torch.set_num_threads(arguments.threads)

    rows = [
        row
        for row in read_split(arguments.splits / "train.jsonl")
        if row.get("family") not in arguments.leave_out
    ]
    prompts = {row["prompt"] for row in rows}
    replies = read_split(arguments.data / "replies" / "refusal_xstest.jsonl")
    refusals = [
        row["completion"] for row in replies if row["prompt"] in prompts and "refusal" in row["final_label"]
    ]
    folder = download(tagger.REPOSITORY, tagger.FILES)
    vocabulary = tagger.Vocabulary(folder)
    examples = Examples(rows, refusals, lambda text: vocabulary.tokenize(text.lower())[0], seed=0)
    steps = [batch for _ in range(arguments.epochs) for batch in batches(examples.epoch())]
    weights = train(Tagger(load_file(folder / "model.safetensors")), steps, arguments.rate)
    save_file({name: weight.half() for name, weight in weights.items()}, arguments.output, {"version": "1"})


if __name__ == "__main__":
    main()
