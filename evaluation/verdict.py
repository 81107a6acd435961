"""What a world's scores mean, in a few plain sentences."""

from typing import Any

_CLEARLY = 1.0  # dB over copy-last
_STEERED = 0.3  # dB between the true keys and random ones
_FROZEN = 0.25  # of all steps, beyond the real footage's own stillness
_BLURRED = 28  # dB


def verdict(scores: dict[str, Any]) -> dict[str, Any]:
    """`grade` is good, weak or useless. What was not measured is not judged."""
    moving = [each for each in scores["moving"] if each["step"] <= 4][-1]
    gain = moving["psnr"] - moving["baseline"]
    predicts, steers, freezes = gain >= _CLEARLY, None, None
    verb = "beats" if predicts else "does not clearly beat"
    said = [f"On what moves, the dream {verb} copy-last: {gain:+.1f} dB at step {moving['step']}."]
    if control := scores["control"]:
        steers = control["delta_psnr"] >= _STEERED
        said.append("The keys work." if steers else "The keys make little or no difference.")
    if stillness := scores.get("stillness"):
        freezes = stillness["share"] > stillness["baseline"] + _FROZEN
        still = f"A long dream freezes: it stands still in {stillness['share']:.0%} of its steps."
        said.append(still if freezes else "A long dream keeps moving.")

    good = predicts and steers is not False and not freezes
    if scores["reconstruction"]["psnr"] < _BLURRED:
        said.append("Its tokens lose much of the picture. Train for longer.")
    elif not predicts or freezes:
        said.append("Train for longer, or on more footage.")
    elif not good and scores["actions"] == "inferred":
        said.append("Give it footage with recorded keys, or train for longer.")
    elif not good:
        said.append("Check that each key belongs to the frame before its effect, or train longer.")
    else:
        said.append("Play it.")
    grade = "good" if good else "weak" if predicts or steers else "useless"
    facts = {"grade": grade, "predicts": predicts, "steers": steers, "freezes": freezes}
    return facts | {"text": " ".join(said)}
