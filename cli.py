"""The command line. Each command parses, calls a workflow, and says what came of it.

Workflows are imported by the commands that use them, so that `--help` and `import` need no torch.
"""

import argparse
import json
import os
import pkgutil
import shlex
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from utils.errors import WorldletError, printable
from utils.options import SEVERAL, add_options, given_for
from utils.progress import Report, progress_bars, say

Outcome = tuple[dict[str, Any], str]  # for --json, and for people
_READING = ("actions", "action_names", "array", "layout", "source_fps")
_STARTED = time.monotonic()


def serve(args: argparse.Namespace, report: Report) -> None:
    from ui.start import launch

    launch(worlds=args.world, footage=args.footage, share=args.share)


def import_(args: argparse.Namespace, report: Report) -> Outcome:
    from datasets import import_footage
    from datasets.footage import describe_footage
    from datasets.importing.options import ImportOptions

    options = given_for(ImportOptions, args)
    footage = import_footage(args.footage, args.out, report=report, **options)
    facts = describe_footage(footage) | {"out": str(args.out)}
    text = (
        f"Wrote {args.out}: {len(footage)} frames of {facts['width']}×{facts['height']} at"
        f" {footage.fps:.4g} fps; cuts: {len(footage.cuts)}; frozen stretches:"
        f" {len(facts['frozen'])}; actions: {', '.join(facts['actions']) or 'none recorded'}."
    )
    return facts, f"{footage.facts.note}\n{text}".strip()


def info(args: argparse.Namespace, report: Report) -> Outcome:
    from workflows.info import describe

    facts = describe(args.name, report)
    return facts, "\n".join(_lines(facts))


def reconstruct(args: argparse.Namespace, report: Report) -> Outcome:
    from workflows import reconstruct as flow
    from workflows.choices import check_out, open_pair

    check_out(args.out, flow.FORMATS)
    flow.check_request(args.frames, args.fps, args.seed)
    world, footage = open_pair(args.footage, args.world, report, few_clips=True)
    result = flow.reconstruct(world, footage, num_frames=args.frames, fps=args.fps, seed=args.seed)
    result.save(args.out)
    scores = f"{result.summary['psnr']:.1f} dB (thumbnail {result.summary['baseline_psnr']:.1f} dB)"
    return _written(args.out, result.summary, scores)


def rollout(args: argparse.Namespace, report: Report) -> Outcome:
    from workflows import rollout as flow
    from workflows.choices import check_out, open_pair

    check_out(args.out, flow.FORMATS)
    flow.check_request(args.frames, args.fps, args.seed)
    world, footage = open_pair(args.footage, args.world, report)
    choices = _picked(args, "fps", "actions", "seed")
    plan = flow.Rollout(world, footage, num_frames=args.frames, **choices)
    summary = plan.save(args.out, report=report)
    scores = (
        f"{summary['psnr'][0]:.1f} dB at the first step (copy-last"
        f" {summary['baseline_psnr'][0]:.1f} dB)"
    )
    return _written(args.out, summary, f"{scores}, with {summary['action_source']} actions")


def train(args: argparse.Namespace, report: Report) -> Outcome | None:
    from training.settings import Settings
    from workflows import train as flow

    settings = Settings(**given_for(Settings, args))
    command = shlex.join(["python", "cli.py", *(w for w in args.words if w != "--resume")])
    options: dict[str, Any] = _picked(args, "resume", "began") | {
        "reading": _picked(args, *_READING)
    }
    return _trained(
        flow.train(
            args.footage, args.out, settings, command=command, say=say, report=report, **options
        )
    )


def retrain(args: argparse.Namespace, report: Report) -> Outcome | None:
    from workflows import recipes

    summary = recipes.retrain(args.world, args.out, report, say)
    if summary and "scores" not in summary:
        return summary, f"Wrote {summary['out']}, after {summary['seconds'] / 60:.1f} minutes."
    return _trained(summary)


def eval_(args: argparse.Namespace, report: Report) -> Outcome:
    from evaluation.card import score_table
    from evaluation.evaluate import Effort, evaluate
    from workflows.choices import open_pair

    if len(args.world) > 1:
        raise WorldletError("eval scores one world. For several: compare FOOTAGE WORLD WORLD")
    world, footage = open_pair(args.footage, next(iter(args.world), None), report)
    scores = evaluate(world, footage, Effort.fitting(world), report)
    return scores, score_table(scores)


def compare(args: argparse.Namespace, report: Report) -> Outcome:
    from evaluation.card import comparison_table
    from workflows import compare as flow

    summary = flow.compare(args.footage, args.worlds, args.out, report)
    written = f"\nWrote {args.out}." if args.out else ""
    return summary, comparison_table(summary["scores"]) + written


def agent(args: argparse.Namespace, report: Report) -> Outcome:
    from training.agent import AgentSettings
    from workflows.agent import train_agent

    options = _given(args, "minutes", "steps", "resume", "seed", "footage") | given_for(
        AgentSettings, args
    )
    facts = train_agent(args.world, args.out, report=report, **options)
    rewards = ", ".join(f"{reward:.2f}" for reward in facts["dreamed_reward"])
    return facts, f"Wrote {args.out}. Dreamed reward in 100 steps, as it learned: {rewards}."


def learn(args: argparse.Namespace, report: Report) -> Outcome:
    from datasets.simulators.gym import parse_arguments
    from training.agent import AgentSettings
    from workflows import learn as flow

    options = given_for(flow.Plan, args)
    options["agent"] = given_for(AgentSettings, args)
    plan = flow.Plan(args.game, arguments=parse_arguments(args.env or ()), **options)
    facts = flow.learn(plan, args.out, resume=args.resume, began=args.began, say=say, report=report)
    scoring = shlex.join(["python", "cli.py", "score", str(args.out / "agent"), args.game])
    lines = [*map(flow.describe_round, facts["rounds"]), f"Wrote {args.out}. Now: {scoring}"]
    return facts, "\n".join(lines)


def score(args: argparse.Namespace, report: Report) -> Outcome:
    from datasets.simulators.gym import parse_arguments
    from workflows import score as flow

    options = _picked(args, "episodes", "action_names")
    options["arguments"] = parse_arguments(args.env or ())
    found = flow.score(args.agent, args.game, video=args.out, report=report, **options)
    lines = [f"Returns: {', '.join(f'{each:g}' for each in found['returns'])}."]
    for name, each in (("The agent", found), ("Random keys", found["random"])):
        within = " (95%: {:.2f} to {:.2f})".format(*each["interval"]) if each["interval"] else ""
        lines.append(f"{name}: a mean of {each['mean']:.2f}{within}.")
    if found["human_normalised"] is not None:
        lines.append(f"Human-normalised: {found['human_normalised']:.2f}.")
    return found, "\n".join(lines + [f"Wrote {args.out}."] * bool(args.out))


def export(args: argparse.Namespace, report: Report) -> Outcome:
    from workflows import site

    summary = site.export(args.world, args.out, args.agent)
    serving = shlex.join(["python", "-m", "http.server", "-d", str(args.out)])
    size = sum(summary["files"].values()) / 1e6
    return summary, f"Wrote {args.out}, {size:.1f} MB. To play it: {serving}"


def record(args: argparse.Namespace, report: Report) -> Outcome:
    of_screen = args.game.lower() == "screen"
    others = ("seed", "driver", "env") if of_screen else ("region", "keys", "fps")
    if stray := _given(args, *others):
        raise WorldletError(f"--{next(iter(stray))} does not go with record {args.game}.")
    return _record_screen(args) if of_screen else _record_game(args, report)


def _record_screen(args: argparse.Namespace) -> Outcome:
    from workflows.record_screen import record_screen

    options = _given(args, "region", "keys", "action_names", "fps", "frames", "size")
    facts = record_screen(args.out, say=say, **options)
    wrote = f"Wrote {args.out}: {facts['frames']} frames, and {facts['dropped']} were dropped."
    actions = f"Its actions: {', '.join(facts['actions']) or 'none recorded'}."
    return facts, "\n".join([*facts["notes"], f"{wrote} {actions}"])


def _record_game(args: argparse.Namespace, report: Report) -> Outcome:
    from datasets.simulators.gym import parse_arguments
    from workflows import record as flow

    options = _given(args, "frames", "seed", "driver", "size", "action_names")
    arguments = parse_arguments(args.env or ())
    facts = flow.record(args.game, args.out, arguments=arguments, report=report, **options)
    scored = "No episode finished, so there is no score; record more --frames for one."
    if count := facts["episodes"]:
        episodes = f"{count} finished episode{'s' * (count > 1)}"
        scored = f"The mean score of {episodes} is {facts['score']:.2f}."
    wrote = f"Wrote {args.out}: {facts['frames']} frames. {scored}"
    return facts, "\n".join([*facts["notes"], wrote])


def push(args: argparse.Namespace, report: Report) -> Outcome:
    from workflows import publish

    options = _picked(args, "folder", "private", "dry_run")
    return _published(publish.push(args.world, args.repo, **options))


def deploy(args: argparse.Namespace, report: Report) -> Outcome:
    from workflows import publish

    if args.static:
        return _published(
            publish.deploy_static(args.space, args.static, **_picked(args, "private", "dry_run"))
        )
    return _published(publish.deploy(args.space, **_picked(args, "hardware", "private", "dry_run")))


def _published(summary: dict[str, Any]) -> Outcome:
    files, verb = summary["files"], "Would upload" if summary["dry_run"] else "Uploaded"
    listing = [f"{size:>10,}  {name}" for name, size in files.items() if summary["dry_run"]]
    gone = "would delete" if summary["dry_run"] else "deleted"
    listing += [f"{gone:>10}  {name}" for name in summary["deleted"]]
    on = f", to run on {summary['hardware']}" if summary.get("hardware") else ""
    size = f"{len(files)} files, {sum(files.values()) / 1e6:.1f} MB"
    return summary, "\n".join(
        [*listing, f"{verb} {size}, to {summary['url']}{on}", *summary["notes"]]
    )


def _picked(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(args, name) for name in names}


def _given(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name, value in _picked(args, *names).items() if value is not None}


def _written(out: Path, summary: dict[str, Any], scores: str) -> Outcome:
    return summary | {"out": str(out)}, "\n".join([*summary["notes"], f"Wrote {out}: {scores}."])


def _trained(summary: dict[str, Any] | None) -> Outcome | None:
    from evaluation.card import score_table

    if summary is None:
        return None
    tables = [f"{scores['footage']}\n\n{score_table(scores)}" for scores in summary["scores"]]
    last = f"Wrote the world {summary['out']}. Its actions: {', '.join(summary['actions'])}."
    return summary, "\n\n".join([*tables, *summary.get("notes", ()), last])


def _lines(facts: dict[str, Any], indent: str = "") -> list[str]:
    lines = []
    for key, value in facts.items():
        if isinstance(value, dict):
            lines += [f"{key}:", *_lines(value, "  ")]
        elif isinstance(value, list):
            more = f", … ({len(value)} in all)" if len(value) > 24 else ""
            lines.append(f"{indent}{key}: {', '.join(map(str, value[:24])) or '-'}{more}")
        else:
            lines.append(f"{indent}{key}: {'-' if value is None else value}")
    return lines


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise WorldletError(f"{message}. See {self.prog} --help.")


class _Visibility(argparse.Action):
    def __call__(self, parser: Any, args: Any, values: Any, option: str | None = None) -> None:
        if args.private not in (None, private := option == "--private"):
            parser.error("give --private or --public, not both")
        args.private = private


def build_parser(words: Sequence[str] | None = None) -> argparse.ArgumentParser:
    """With `words`, only their command gets the options whose modules are slow to import."""
    parser = _Parser(description="Small world models of video games.", allow_abbrev=False)
    as_json: dict[str, Any] = {"action": "store_true", "help": "print one JSON object"}
    parser.add_argument("--json", **as_json)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    footage_help = "a game's name, a cache, a video, a file of arrays, or a folder"
    world_help = "a shipped name, a folder, a zip or a Hub repo (default: the game's own, or base)"

    def command(
        run: Callable[..., Any], about: str, *, footage: bool = False
    ) -> Callable[..., Any]:
        sub = commands.add_parser(
            run.__name__.rstrip("_"), help=about, description=about, allow_abbrev=False
        )
        sub.set_defaults(run=run)
        sub.add_argument("--json", default=argparse.SUPPRESS, **as_json)
        if footage:
            sub.add_argument("footage", metavar="FOOTAGE", help=footage_help)
        return sub.add_argument

    def declared(add: Any, name: str, place: str, only: Sequence[str] | None = None) -> None:
        if words is None or name in words:
            package = add_options.__module__.removesuffix("utils.options")  # when it is installed
            add_options(add, pkgutil.resolve_name(package + place), only)

    add = command(serve, "open the page, and the API")
    several: dict[str, Any] = SEVERAL | {"default": []}
    add("--world", **several, help="also offer these worlds")
    add("--footage", **several, help="also offer this footage")
    add("--share", action="store_true", help="also give a public link, through Gradio")

    add = command(import_, "turn footage into a cache", footage=True)
    add("out", type=Path, metavar="OUT.h5")
    declared(add, "import", "datasets.importing.options:ImportOptions")

    add = command(info, "describe footage or a world")
    add("name", metavar="FOOTAGE|WORLD")

    for run, about, frames, formats in (
        (reconstruct, "encode held-out clips and decode them again", 4, ".png or .npz"),
        (rollout, "dream on from a held-out clip", 16, ".mp4, .gif or .npz"),
    ):
        add = command(run, about, footage=True)
        add("--world", help=world_help)
        add("--frames", type=int, default=frames, help=f"how many (default: {frames})")
        add("--fps", type=float, help="default: the game's")
        add("--seed", type=int, default=0, help="picks the clips")
        add("--out", type=Path, required=True, help=formats)
    add(
        "--actions",
        default="",
        help="random, or a script such as 'right*8, jump' (default: the real ones)",
    )

    add = command(train, "make a world from footage")
    add("footage", nargs="+", metavar="FOOTAGE", help=footage_help)
    add("--out", type=Path, required=True, metavar="DIR", help="a new or empty folder")
    add("--resume", action="store_true", help="go on with the run in DIR, or give it more time")
    declared(add, "train", "training.settings:Settings")
    declared(add, "train", "datasets.importing.options:ImportOptions", _READING)

    add = command(retrain, "record footage, and train a shipped model again")
    add("world", metavar="NAME", help="a world, embedding, or GAME-autopilot")
    add("--out", type=Path, required=True, metavar="DIR")

    add = command(eval_, "score a world on held-out frames, beside baselines", footage=True)
    add("--world", action="append", default=[], help=world_help)

    add = command(compare, "score several worlds on the same held-out frames", footage=True)
    add("worlds", nargs="+", metavar="WORLD")
    add("--out", type=Path, help="also film them side by side: .mp4 or .gif")

    add = command(agent, "train a player inside a world's dream, by PPO")
    add("world", metavar="WORLD")
    add("--out", type=Path, required=True, metavar="FOLDER", help="a new or empty folder")
    add("--minutes", type=float, help="default: 5")
    add("--steps", type=int, help="instead: updates of the policy")
    add("--resume", action="store_true", help="go on with the stopped run in FOLDER")
    add("--footage", **several, help="to start dreams anywhere in (default: a built-in game's)")
    add("--seed", type=int, default=0)
    declared(add, "agent", "training.agent:AgentSettings")

    add = command(learn, "play a real game, train a world and an agent in it; repeat")
    add("game", metavar="GAME", help="gym:ID for a Gymnasium environment, or a built-in")
    add("--out", type=Path, required=True, metavar="DIR", help="a new or empty folder")
    add("--resume", action="store_true", help="go on with the stopped run in DIR")
    add("--env", **several, metavar="NAME=VALUE", help="gym:ID's own arguments")
    declared(add, "learn", "workflows.learn:Plan")
    declared(add, "learn", "training.agent:AgentSettings")

    add = command(score, "play whole episodes of the real game, beside random keys")
    add("agent", metavar="AGENT", help="an agent's folder, autopilot or scripted")
    add("game", metavar="GAME", help="gym:ID for a Gymnasium environment, or a built-in")
    add("--episodes", type=int, default=30, help="default: 30")
    add("--video", dest="out", type=Path, metavar="X.mp4", help="film the first episode")
    add("--action-names", metavar="A,B,C", help="as they were recorded")
    add("--env", nargs="+", action="extend", metavar="NAME=VALUE", help="gym:ID's own arguments")

    add = command(export, "write a static site that plays a world in the browser")
    add("world", metavar="WORLD")
    add("--out", type=Path, required=True, metavar="FOLDER")
    add("--agent", type=Path, metavar="FOLDER", help="make this agent the site's autopilot")

    add = command(record, "keep a game's frames and keys: as you play it, or as a driver does")
    add("game", metavar="GAME", help="screen, gym:ID for a Gymnasium environment, or a built-in")
    add("out", type=Path, metavar="OUT.h5")
    add("--frames", type=int, help="how many (default: 10000; of the screen, until Ctrl-C)")
    add("--size", type=int, help="side of the frames (default: 64)")
    add("--action-names", metavar="A,B,C", help="for the actions, or for the screen's --keys")
    add("--region", metavar="X,Y,W,H", help="of the screen (default: you drag it)")
    add("--keys", metavar="w,a,s,d", help="that are kept (default: arrows, WASD and a few more)")
    add("--fps", type=float, help="of the screen (default: 15)")
    add("--seed", type=int, help="default: 0")
    add("--driver", help="random (default), scripted, autopilot, or an agent's folder")
    add("--env", nargs="+", action="extend", metavar="NAME=VALUE", help="gym:ID's own arguments")

    add_to_push = command(push, "upload a world to a model repo on the Hub")
    add_to_push("world", metavar="WORLD")
    add_to_push("repo", metavar="REPO", help="OWNER/NAME")
    add_to_push("--folder", default="", help="put it in this subfolder, for WORLDLET_MODEL_REPO")
    add_to_deploy = command(deploy, "upload the app to a Space")
    add_to_deploy("space", metavar="SPACE", help="OWNER/NAME")
    add_to_deploy(
        "--hardware", help="such as cpu-basic (default: a Space's own; for a new one, ZeroGPU)"
    )
    add_to_deploy("--static", metavar="WORLD", help="only this world's player, as a static Space")
    for add in (add_to_push, add_to_deploy):
        visibility: dict[str, Any] = {"dest": "private", "action": _Visibility, "nargs": 0}
        add("--private", **visibility, help="make a new repo private, and refuse a public one")
        add("--public", **visibility, help="make a new repo public")
        add("--dry-run", action="store_true", help="list what would be sent and deleted")
    return parser


def _check_output(args: argparse.Namespace) -> None:
    """For every command that has an `out`. Any other argument that names a file is an input."""
    if out := getattr(args, "out", None):
        from workflows.outputs import check_command_output

        given = {name: value for name, value in vars(args).items() if name not in ("out", "words")}
        check_command_output(args.run.__name__.rstrip("_"), out, given)


def _show_warning(message: object, *_: object, **__: object) -> None:
    print(f"warning: {message}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    args = argparse.Namespace(words=words, began=_STARTED if argv is None else None, run=None)
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")  # its retries are many lines long
    try:
        with warnings.catch_warnings(), progress_bars() as report:
            warnings.showwarning = _show_warning
            build_parser(words).parse_args(words, args)
            _check_output(args)
            outcome = args.run(args, report)
    except WorldletError as error:
        print("error:", *str(error).splitlines(), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        how = dict.fromkeys((train, agent, learn), " Its state is saved: add --resume to go on.")
        how[retrain] = " Run it again to go on."
        print(f"Stopped.{how.get(args.run, '')}", file=sys.stderr)
        return 130
    if outcome:
        print(json.dumps(outcome[0]) if args.json else printable(outcome[1]))
    return 0


if __name__ == "__main__":
    sys.exit(main())
