"""What a world's scores mean, in a few plain sentences; and which of two worlds is the better."""

from typing import Any

Scores = dict[str, Any]

RUBBING_OUT = 3.0  # dB over copy-last that a dream earns by erasing whatever moves
_CLEARLY = 0.5  # dB over that
_STEERED = 0.3  # dB between the true keys and random ones
_STILL_STEERED = 0.7  # of the dreams whose keys work at their start
_LIKE_THE_GAME = (0.5, 2)  # times the real footage's motion, and its detail
_REWARDED = 0.3  # F1
_FROZEN = 0.25  # of all steps, beyond the real footage's own stillness
_BLURRED = 28  # dB
_GRADES = ("useless", "weak", "good")


def verdict(scores: Scores) -> dict[str, Any]:
    """`grade` is good, weak or useless. A dream that was not watched for long is never good."""
    step, gain = moving_gain(scores)
    predicts, steers = gain >= RUBBING_OUT + _CLEARLY, None
    verb = "beats" if predicts else "does not clearly beat"
    said = [f"On what moves, the dream {verb} copy-last: {gain:+.1f} dB at step {step}"]
    said[0] += "." if predicts else f", where rubbing it out would earn {RUBBING_OUT:g}."
    if control := scores["control"]:
        steers = control["delta_psnr"] >= _STEERED
        said.append("The keys work." if steers else "The keys make little or no difference.")
    late, faults = scores.get("late"), _late_faults(scores)
    if faults:
        said.append(f"A long dream {' and '.join(faults)}.")
    elif late:
        said.append("A long dream stays alive.")
    if (rewards := scores.get("rewards")) and rewards["f1"] < _REWARDED:
        said.append("It dreams few of the rewards right, so an agent would learn little.")

    good = bool(predicts and steers is not False and late and not faults)
    if scores["reconstruction"]["psnr"] < _BLURRED:
        said.append("Its tokens lose much of the picture. Train for longer.")
    elif not predicts or faults:
        said.append("Train for longer, or on more footage.")
    elif steers is False and scores["actions"] == "inferred":
        said.append("Give it footage with recorded keys, or train for longer.")
    elif steers is False:
        said.append("Check that each key belongs to the frame before its effect, or train longer.")
    elif not late:
        said.append("How it fares in a long dream was not measured.")
    else:
        said.append("Play it.")
    grade = "good" if good else "weak" if predicts or steers else "useless"
    freezes = "freezes" in faults if late or scores.get("stillness") else None
    facts = {"grade": grade, "predicts": predicts, "steers": steers, "freezes": freezes}
    return facts | {"text": " ".join(said)}


def moving_gain(scores: Scores) -> tuple[int, float]:
    """The step, which is 4 if the footage has room, and the dB over copy-last on what moves."""
    moving = [each for each in scores["moving"] if each["step"] <= 4][-1]
    return moving["step"], moving["psnr"] - moving["baseline"]


def headline(scores: Scores) -> dict[str, float]:
    """In dB. The prediction is that of step 4, or of step 1 if the footage has no room for more."""
    found = [each for each in scores["prediction"] if each["step"] <= 4][-1]
    return {
        "psnr": scores["reconstruction"]["psnr"],
        "baseline_psnr": scores["reconstruction"]["thumbnail"],
        "step": found["step"],
        "step_psnr": found["psnr"],
        "step_baseline_psnr": found["copy_last"],
        "moving_gain": moving_gain(scores)[1],
    }


def worse_in(scores: Scores, than: Scores) -> list[str]:
    """Each way in which a world is worse than another, on the same windows."""
    one, other = headline(scores), headline(than)
    grades = [each["verdict"]["grade"] for each in (scores, than)]
    names = {"psnr": "reconstruction", "step_psnr": "prediction", "moving_gain": "what moves"}
    found = [
        f"{name} ({one[key]:.1f} dB against {other[key]:.1f})"
        for key, name in names.items()
        if one[key] < other[key]
    ]
    fell = _GRADES.index(grades[0]) < _GRADES.index(grades[1])
    return found + [f"its verdict ({grades[0]} against {grades[1]})"] * fell


def _late_faults(scores: Scores) -> list[str]:
    late, faults = scores.get("late") or {}, []
    if (steered := late.get("steered")) and steered["share"] < _STILL_STEERED * steered["baseline"]:
        faults.append("loses its player")
    for name, words in (("motion", ("freezes", "flickers")), ("detail", ("empties", "litters"))):
        if (found := late.get(name)) and not _LIKE_THE_GAME[0] <= found["ratio"] <= _LIKE_THE_GAME[
            1
        ]:
            faults.append(words[found["ratio"] > 1])
    if (still := scores.get("stillness")) and still["share"] > still["baseline"] + _FROZEN:
        faults.append("freezes")
    return list(dict.fromkeys(faults))
