"""Scores as a table for people, and the model card that carries it."""

import html
import itertools
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PureWindowsPath

from evaluation.endurance import LONG_DREAM, SETTLED
from evaluation.evaluate import CONTROL_STEP
from evaluation.liveliness import LATE, REWARD_STEPS
from evaluation.verdict import Scores
from models.world import World
from utils.hub import is_repo_name


def score_table(scores: Scores) -> str:
    """Markdown that also reads well in a terminal."""
    lines = _aligned([("measure", "world", "baseline"), *score_rows(scores)])
    first, stop = scores["frames"]
    seen = "never trained on" if scores["held_out"] else "and it may have trained on these frames"
    method = (
        f"Frames {first} to {stop - 1}, {seen}; {scores['windows']} windows, with 95% intervals."
    )
    if scores["actions"] == "inferred":
        method += " The actions are inferred, so they have seen the true next frame."
    if scores["held_out"] and not scores["seen_game"]:
        method += " The world has never seen this game."
    said = ["", scores["verdict"]["text"]] if "verdict" in scores else []
    return "\n".join([*lines, "", method, *said])


def comparison_table(all_scores: Sequence[Scores]) -> str:
    """A column for each world, with its own baseline where those differ."""
    found = [{name: rest for name, *rest in score_rows(scores)} for scores in all_scores]
    rows = [("measure", *(scores["world"] for scores in all_scores), "baseline")]
    for name in dict.fromkeys(name for each in found for name in each):
        baselines = [each[name][1] for each in found if name in each]
        shown = baselines[0] if len(set(baselines)) == 1 else "; ".join(baselines)
        rows.append((name, *(each.get(name, "-")[0] for each in found), shown))
    first, stop = all_scores[0]["frames"]
    lines = [
        *_aligned(rows),
        "",
        f"The same {all_scores[0]['windows']} windows of frames {first} to {stop - 1}.",
        "PSNR is at the smallest frame size, and in brackets is its 95% interval.",
    ]
    for scores in all_scores:
        caveats = " It may have trained on these frames." * (not scores["held_out"])
        caveats += " Its actions are inferred." * (scores["actions"] == "inferred")
        lines.append(f"{scores['world']}: {scores['verdict']['text']}{caveats}")
    return "\n".join(lines)


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return ["| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows]


def _decibels(found: Scores) -> str:
    within = " ({:.1f} to {:.1f})".format(*found["interval"]) if "interval" in found else ""
    return f"{found['psnr']:.1f} dB{within}"


def score_rows(scores: Scores) -> Iterator[tuple[str, str, str]]:
    if found := scores.get("cost"):
        yield "frames", "{1}×{0}".format(*found["frame_shape"]), ""
        yield "parameters", f"{found['parameters']:,}", ""
        yield "training steps", f"{steps:,}" if (steps := found["training_steps"]) else "-", ""
        yield "a step takes", f"{found['step_ms']:.1f} ms", ""
    found = scores["reconstruction"]
    yield "reconstruction", f"{found['psnr']:.1f} dB", f"{found['thumbnail']:.1f} dB thumbnail"
    for found in scores["prediction"]:
        baselines = (
            f"{found['copy_last']:.1f} dB copy-last, {found['shift_last']:.1f} dB shift-last"
        )
        yield f"step {found['step']}", _decibels(found), baselines
    for found in scores.get("moving", ()):
        baseline = f"{found['baseline']:.1f} dB copy-last"
        yield f"moving at step {found['step']}", _decibels(found), baseline
    if found := scores["control"]:
        baseline = f"0 dB; random actions give {found['random_actions']:.1f} dB"
        yield f"control at step {CONTROL_STEP}", f"{found['delta_psnr']:+.1f} dB", baseline
    if found := scores.get("in_step"):
        yield "steps in step, median", f"{found['median']:g}", f"{found['baseline']} the real game"
    for name, found in scores.get("rules", {}).items():
        share, real = (
            "-" if s is None else f"{s:.1%}" for s in (found["share"], found["baseline"])
        )
        yield name, f"{share} of {found['events']:,}", f"{real} the real game"
    alive, steps = scores.get("late") or {}, f"steps {LATE.start} to {LATE.stop}"
    for name in ("motion", "detail"):
        if found := alive.get(name):
            measured = f"{found['dream']:.1%} of pixels, {found['ratio']:.2f} times"
            yield f"{name}, {steps}", measured, f"{found['real']:.1%} real footage"
    if found := alive.get("steered"):
        baseline = f"{found['baseline']:.0%} at a real start"
        yield f"keys work at step {LATE.stop}", f"{found['share']:.0%} of dreams", baseline
    if found := scores.get("rewards"):
        measured = f"{found['dream']:.1%} of windows, F1 {found['f1']:.2f}"
        yield f"a reward in {REWARD_STEPS} steps", measured, f"{found['real']:.1%} real footage"
    late = f"steps {SETTLED} to {LONG_DREAM}"
    if found := scores.get("stillness"):
        yield f"stillness, {late}", f"{found['share']:.2f}", f"{found['baseline']:.2f} real footage"
    if found := scores.get("frechet"):
        baseline = f"{found['baseline']:.2f} training frames"
        yield f"Fréchet, {late}", f"{found['distance']:.2f}", baseline
    if found := scores.get("edge_ratio"):
        yield f"edge ratio at step {LONG_DREAM}", f"{found['ratio']:.2f}", "1.00 real frames"
    for found in scores.get("drift", ()):
        if found["step"] in (1, 16, 64, LONG_DREAM):
            baseline = f"{found['real']:.2f} held-out real frames"
            yield f"drift at step {found['step']}", f"{found['dream']:.2f}", baseline
    if not (found := scores.get("inferred_actions")):
        return
    even = f"{1 / len(found['shares']):.0%} if all were used alike"
    yield "commonest inferred action", f"{found['largest_share']:.0%}", even
    if flow := found.get("optical_flow"):
        yield "NMI with the true keys", f"{found['nmi']:.2f}", f"{flow['nmi']:.2f} optical flow"
        baselines = (
            f"{flow['accuracy']:.0%} optical flow, {found['commonest_key']:.0%} commonest key"
        )
        yield "accuracy on the true keys", f"{found['accuracy']:.0%}", baselines


def step_counts(steps: Mapping[str, int]) -> str:
    counts = ", ".join(f"{count:,} for the {stage}" for stage, count in steps.items())
    return f"Steps: {counts}."


def model_card(
    world: World,
    scores: Sequence[Scores],
    *,
    command: str,
    training: str,
    pictures: Sequence[str] = (),
) -> str:
    height, width = world.config.frame_shapes[0]
    rate = f"{world.fps:g} steps a second" if world.fps else "any rate"
    kind = "recorded keys" if world.config.codes is None else "motions, with no labels"
    keys = [
        f"| {_text(action)} | {' + '.join(_text(key) or 'Space' for key in held) or 'no key'} |"
        for action, held in world.keys.items()
    ]
    parts = [
        "---\nlibrary_name: worldlet\ntags:\n- world-model\n---",
        f"# {_text(world.name)}",
        (
            f"A worldlet world: {width}×{height} frames at {rate}, tokens of {world.bits_per_token}"
            f" bits, {world.parameter_count:,} parameters."
        ),
        f"## Training\n\n    {' '.join(command.splitlines())}\n\n{training}",
        *(f"## Scores on {_text(each['footage'])}\n\n{score_table(each)}" for each in scores),
        f"## Actions\n\nThey stand for {kind}.\n\n| action | keys |\n| --- | --- |\n"
        + "\n".join(keys),
        *(f"![{name.partition('.')[0]}]({name})" for name in pictures),
    ]
    return without_paths("\n\n".join(parts) + "\n")


def without_paths(card: str) -> str:
    """A card may be published, so its command names files without the folders that they lay in."""

    def shortened(word: str) -> str:
        option, value = re.fullmatch(r"(--[\w-]+=)?(.*)", word, re.DOTALL).groups("")  # type: ignore[union-attr]
        return option + (PureWindowsPath(value).name if re.search(r"[/\\]", value) else value)

    def line(match: re.Match[str]) -> str:
        try:
            words = shlex.split(match[0])
        except ValueError:
            words = match[0].split()
        named = (  # what follows --from is a Hub repo, unless it is on this disk
            word
            if before == "--from" and is_repo_name(word) and not os.path.exists(word)
            else shortened(word)
            for before, word in itertools.pairwise(["", *words])
        )
        return f"    {shlex.join(named)}"

    return re.sub(r"(?m)^    python cli\.py .*$", line, card)


def _text(name: str) -> str:
    """A file's or an action's name, with nothing in it that Markdown would act on."""
    return re.sub(
        r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])",
        r"\\\g<0>",
        html.escape(" ".join(name.split()), quote=False),
    )
