"""What is known of some footage, as plain values."""

from typing import Any

from datasets.footage import Footage


def describe_footage(footage: Footage) -> dict[str, Any]:
    facts, (frames, height, width, _) = footage.facts, footage.shape
    return {
        "name": footage.name,
        "frames": facts.first_frame + frames,
        "height": height,
        "width": width,
        "fps": footage.fps,
        "actions": list(footage.action_names),
        "held_out": [facts.first_frame + end for end in (footage.held_out.start, frames)],
        # Of a slab, only its own stretch has been looked at.
        "cuts": [facts.first_frame + cut for cut in footage.cuts],
        "frozen": [[facts.first_frame + end for end in pause] for pause in footage.facts.frozen],
        "notes": [note for note in (facts.warning, facts.note) if note],
    }
