"""The map that `freedoom` is played on, written as a Doom WAD in the UDMF text format.

Eight walls, each with its own texture, stand behind a moat. The moat keeps the player from
staring at a wall, which shows nothing to learn from.
"""

import json
import math
import struct

WALLS = ("BRICK7", "TEKGREN2", "GSTONE1", "COMPBLUE", "WOOD1", "REDWALL", "STARTAN2", "MARBLE2")
YARD, MOAT = 300, 440  # radii
_PLAYER_START = 1


def courtyard_wad() -> bytes:
    sky = {"textureceiling": "F_SKY1", "heightceiling": 112, "lightlevel": 255}
    blocks: list[tuple[str, dict[str, object]]] = [
        ("thing", {"x": 0.0, "y": 0.0, "type": _PLAYER_START, "single": True, "skill3": True}),
        ("sector", {"texturefloor": "FLAT5_4", "heightfloor": 0, **sky}),
        ("sector", {"texturefloor": "FLAT14", "heightfloor": -8, **sky}),
    ]
    for number, wall in enumerate(WALLS):
        angle = -2 * math.pi * number / len(WALLS)  # clockwise: a line's front is on its right
        for radius in (YARD, MOAT):
            x, y = (float(round(radius * part(angle))) for part in (math.cos, math.sin))
            blocks.append(("vertex", {"x": x, "y": y}))
        here, then, side = 2 * number, 2 * ((number + 1) % len(WALLS)), 3 * number
        shore = {"sidefront": side, "sideback": side + 1, "twosided": True}
        blocks += [
            ("sidedef", {"sector": 0}),
            ("sidedef", {"sector": 1, "texturebottom": "STEP4"}),
            ("sidedef", {"sector": 1, "texturemiddle": wall}),
            ("linedef", {"v1": here, "v2": then, "blocking": True, **shore}),
            ("linedef", {"v1": here + 1, "v2": then + 1, "blocking": True, "sidefront": side + 2}),
        ]
    text = 'namespace = "zdoom";\n'
    for kind, fields in blocks:
        settings = " ".join(f"{key} = {json.dumps(value)};" for key, value in fields.items())
        text += f"{kind} {{ {settings} }}\n"
    return _wad({"MAP01": b"", "TEXTMAP": text.encode(), "ENDMAP": b""})


def _wad(lumps: dict[str, bytes]) -> bytes:
    """A header, the lumps one after another, then a directory of them."""
    body, directory, header_size = b"", b"", 12
    for name, data in lumps.items():
        directory += struct.pack("<ii8s", header_size + len(body), len(data), name.encode())
        body += data
    return struct.pack("<4sii", b"PWAD", len(lumps), header_size + len(body)) + body + directory
